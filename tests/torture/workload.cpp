#include "torture/workload.hpp"

#include <numeric>

namespace torture {
namespace {

using weft::Bytes;
using weft::Code;
using weft::Rank;
using weft::Status;
using Operation = Operations::Operation;

constexpr weft::Message<Bytes> data{1};
constexpr weft::Message<std::uint64_t> echo{2};
constexpr weft::Message<weft::Descriptor> invitation{3};
constexpr weft::Message<Bytes> done{4};
constexpr weft::Call<Bytes, std::uint64_t> checksum{5};
constexpr weft::Tag data_tag{0};
constexpr weft::Tag last_tag{1};
constexpr weft::Tag unused_tag{2};

// Each user of a region has these parts of it.
enum Slot : std::uint8_t { to_read, for_sure_puts, for_other_puts, counter, slots };

std::uint64_t sum_of(Bytes bytes) {
    return std::accumulate(bytes.begin(), bytes.end(), std::uint64_t{0}, [](std::uint64_t sum, std::byte each) {
        return sum * 31 + std::to_integer<unsigned>(each);
    });
}

}  // namespace

template <class Call>
bool Workload::unless_peer_fails(Call call) {
    try {
        call();
        return true;
    } catch (const weft::Error& error) {
        if (error.code() != Code::peer_failed || !plan_.peers_may_fail) verdict_.reject(error.what());
        return false;
    }
}

std::size_t Workload::some_size(std::mt19937_64& random) const {
    return sizeof(Head) + random() % ((plan_.largest_payload - sizeof(Head)) >> random() % 4 * 3);
}

std::size_t Workload::slot(std::uint32_t user, std::size_t which) const {
    return (std::size_t{user} * slots + which) * plan_.largest_payload;
}

void Workload::write_payload(std::span<std::byte> payload, const Head& head, std::uint32_t to) const {
    std::memcpy(payload.data(), &head, sizeof(head));
    test::fill(payload.subspan(sizeof(head)), std::uint64_t{head.number} << 32U | rank_ << 16U | to);
}

void Workload::read_payload(Bytes payload, Stream& stream, std::uint32_t from) {
    Head head;
    std::memcpy(static_cast<void*>(&head), payload.data(), sizeof(head));
    verdict_.require(
        test::matches(payload.subspan(sizeof(head)), std::uint64_t{head.number} << 32U | from << 16U | rank_),
        "a message was damaged");
    verdict_.require(head.number >= stream.next_in.number, "a message came twice, or out of order");
    // An odd number marks one that was sure to come.
    stream.has_gap = stream.has_gap || head.sure_before != stream.next_in.sure_before;
    stream.next_in = {head.number + 1, head.sure_before + head.number % 2};
}

void Workload::note_error(const std::exception_ptr& error) {
    try {
        std::rethrow_exception(error);
    } catch (const weft::Error& failure) {
        // tcp reports a frame that its sender's end has cut short, and cannot say whose it was.
        const bool is_of_peer = failure.code() == Code::peer_failed || failure.code() == Code::transport_error ||
                                failure.code() == Code::unmatched;
        if (!is_of_peer || !plan_.peers_may_fail) verdict_.reject(failure.what());
    }
}

void Workload::listen() {
    worker_->on_error([this](const std::exception_ptr& error) { note_error(error); });
    worker_->on(data, [this](weft::Peer source, Bytes payload) {
        Other& other = others_[source.rank().value()];
        read_payload(payload, other.active, source.rank().value());
        if (random_() % 4 == 0 && worker_->try_send(source, echo, other.echoes_out).accepted()) ++other.echoes_out;
    });
    worker_->on(echo, [this](weft::Peer source, std::uint64_t number) {
        verdict_.require(number == others_[source.rank().value()].echoes_in++,
                         "a handler's message was lost, repeated or overtaken");
    });
    worker_->on(invitation, [this](weft::Peer source, const weft::Descriptor& region) {
        others_[source.rank().value()].region = region;
    });
    worker_->on(done, [this](weft::Peer source, Bytes payload) {
        Other& other = others_[source.rank().value()];
        read_payload(payload, other.active, source.rank().value());
        other.said_done = true;
    });
    worker_->on(checksum, [](weft::Peer /*source*/, Bytes argument) { return sum_of(argument); });

    for (std::uint32_t source = 0; source < others_.size(); ++source) {
        others_[source].inbox.resize(plan_.largest_payload);
        receive_from(source);
        // Nothing is ever sent to it, so only the peer's failure or the runtime's end can end it.
        worker_->post_receive({Rank(source), unused_tag}, {}, {.completion = [this, source](const Status& status) {
                                  if (status.code() == Code::peer_failed)
                                      others_[source].failed_at = weft::simulated_time();
                              }});
    }
}

void Workload::receive_from(std::uint32_t source) {
    const auto envelope = std::make_shared<weft::Envelope>();
    const auto ended = [this, source, envelope](const Status& status) {
        Other& other = others_[source];
        if (status.done()) {
            read_payload(Bytes(other.inbox).first(envelope->size), other.tagged, source);
            other.said_last = envelope->tag == last_tag;
        } else if (status.code() == Code::peer_failed || status.message().starts_with("a message is lost")) {
            other.tagged.may_have_gap = true;
        }
        if (!other.said_last && !is_closing_) receive_from(source);
    };
    const weft::Timeout timeout = random_() % 4 == 0 ? operations_->some_timeout() : weft::forever;
    unless_peer_fails([&] {
        worker_->post_receive({Rank(source), data_tag, last_tag.value}, others_[source].inbox,
                              {.envelope = envelope.get(), .completion = ended, .timeout = timeout});
    });
}

void Workload::send_burst(std::uint32_t to) {
    Head& next = others_[to].active.next_out;
    Memory payload(sizeof(Head) + random_() % 3 * 12);
    for (std::uint64_t left = 1 + random_() % 24; left != 0; --left) {
        next.number |= 1U;
        write_payload(payload, next, to);
        if (!unless_peer_fails([&] { worker_->send(Rank(to), data, payload); })) return;
        next = {next.number + 1, next.sure_before + 1};
    }
}

void Workload::send(std::uint32_t to, bool tagged) {
    Head& next = (tagged ? others_[to].tagged : others_[to].active).next_out;
    Operation& operation = operations_->make(some_size(random_));
    if (operation.is_sure() != (next.number % 2 == 1)) ++next.number;
    operation.may_be_refused = tagged;
    write_payload(operation.memory, next, to);
    const bool accepted = operations_->post(operation, [&](const weft::Completion& completion) {
        const weft::SendOptions options{.completion = completion, .timeout = operation.timeout};
        if (tagged) {
            worker_->send(Rank(to), data_tag, operation.memory, options);
        } else {
            worker_->send(Rank(to), data, operation.memory, options);
        }
    });
    if (accepted) next = {next.number + 1, next.sure_before + next.number % 2};
}

void Workload::call(std::uint32_t to) {
    constexpr std::size_t result_size = sizeof(std::uint64_t);
    Operation& operation = operations_->make(result_size + some_size(random_));
    test::fill(operation.memory, random_());
    const Bytes argument = Bytes(operation.memory).subspan(result_size);
    auto* const result = reinterpret_cast<std::uint64_t*>(operation.memory.data());
    operation.then = [this, result, expected = sum_of(argument)](const Status& status) {
        verdict_.require(status.failed() || *result == expected, "a call got the wrong result");
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        worker_->call(Rank(to), checksum, argument, {result, completion, operation.timeout});
    });
}

void Workload::get(std::uint32_t from) {
    Operation& operation = operations_->make(some_size(random_));
    operation.then = [this, &operation, from](const Status& status) {
        verdict_.require(status.failed() || test::matches(operation.memory, from), "a get read the wrong data");
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        worker_->get(*others_[from].region, slot(rank_, to_read), operation.memory,
                     {.completion = completion, .timeout = operation.timeout});
    });
}

// One that was given up may land in part and at any time. A sure one is read back.
void Workload::put(std::uint32_t to) {
    Other& other = others_[to];
    Operation& operation = operations_->make(some_size(random_));
    const std::uint64_t key = random_();
    test::fill(operation.memory, key);
    const bool is_checked = operation.is_sure() && !std::exchange(other.is_putting, true);
    operation.then = [this, &other, key, is_checked, size = operation.memory.size()](const Status& status) {
        if (!is_checked || status.failed()) return;
        const auto copy = std::make_shared<Memory>(size);
        const auto compare = [this, &other, key, copy](const Status& outcome) {
            verdict_.require(outcome.failed() || test::matches(*copy, key),
                             "a put had ended, and its data was not there");
            other.is_putting = false;
        };
        other.is_putting = worker_->try_get(*other.region, slot(rank_, for_sure_puts), *copy, {compare}).accepted();
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        worker_->put(*other.region, slot(rank_, is_checked ? for_sure_puts : for_other_puts), operation.memory,
                     {.remote_completion = completion, .timeout = operation.timeout});
    });
}

void Workload::add(std::uint32_t to) {
    Other& other = others_[to];
    Operation& operation = operations_->make(sizeof(std::uint64_t));
    auto* const previous = reinterpret_cast<std::uint64_t*>(operation.memory.data());
    operation.then = [this, &other, previous, least = other.adds_done,
                      most = other.adds_posted++](const Status& status) {
        if (status.failed()) return;
        verdict_.require(*previous >= least && *previous <= most, "an atomic was lost or applied twice");
        ++other.adds_done;
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        worker_->atomic(*other.region, slot(rank_, counter), weft::Atomic<std::uint64_t>{weft::AtomicOp::add, 1},
                        {previous, completion, operation.timeout});
    });
}

void Workload::reduce(std::mt19937_64& common) {
    const std::size_t count = some_size(common) / sizeof(std::uint64_t);
    if (!team_) return;
    Operation& operation = operations_->make(count * sizeof(std::uint64_t), operations_->others_may_give_up);
    const std::span values(reinterpret_cast<std::uint64_t*>(operation.memory.data()), count);
    std::iota(values.begin(), values.end(), std::uint64_t{rank_});
    operation.then = [this, values](const Status& status) {
        const std::uint64_t size = others_.size();
        for (std::size_t at = 0; status.done() && at < values.size(); ++at)
            verdict_.require(values[at] == at * size + size * (size - 1) / 2, "a reduction is wrong");
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        team_->allreduce(weft::Reduce::sum, values, values, {completion, operation.timeout});
    });
}

void Workload::take_step() {
    const auto to = static_cast<std::uint32_t>(random_() % others_.size());
    const std::uint64_t kind = random_() % (others_[to].region ? 12 : 8);
    if (kind < 1) {
        send_burst(to);
    } else if (kind < 5) {
        send(to, kind >= 3);
    } else if (kind == 5) {
        call(to);
    } else if (kind < 8) {
        worker_->progress();
    } else if (kind == 8) {
        get(to);
    } else if (kind == 9) {
        add(to);
    } else {
        put(to);
    }
    operations_->tend();
}

void Workload::run(weft::Runtime& runtime, const std::function<void()>& started) {
    worker_ = &runtime.worker();
    rank_ = runtime.rank().value();
    others_.resize(runtime.size());
    std::mt19937_64 common = random_;
    random_.seed(common() + rank_);
    operations_.emplace(*worker_, plan_, verdict_, random_).others_may_give_up = common() % 4 == 0;
    listen();

    exposed_.resize(slot(runtime.size(), 0));
    for (std::uint32_t user = 0; user < runtime.size(); ++user)
        test::fill(std::span(exposed_).subspan(slot(user, to_read), plan_.largest_payload), rank_);
    weft::Region region = worker_->register_memory(exposed_);
    for (std::uint32_t to = 0; to < runtime.size(); ++to)
        unless_peer_fails([&] { worker_->send(Rank(to), invitation, region.descriptor()); });
    unless_peer_fails([&] { team_ = worker_->split(0); });
    started();

    for (std::size_t step = 0; step < plan_.steps; ++step) {
        take_step();
        if (common() % 16 == 0) reduce(common);
        verdict_.deliver();
    }
    finish(runtime);
    verdict_.deliver();
}

void Workload::finish(weft::Runtime& runtime) {
    worker_->wait_until([&] { return operations_->have_ended(); });
    for (std::uint32_t to = 0; to < others_.size(); ++to) {
        Memory head(sizeof(Head));
        write_payload(head, others_[to].active.next_out, to);
        unless_peer_fails([&] { worker_->send(Rank(to), done, head); });
        write_payload(head, others_[to].tagged.next_out, to);
        unless_peer_fails([&] { worker_->send(Rank(to), last_tag, head); });
    }
    worker_->wait_until([&] {
        return std::ranges::all_of(
            others_, [](const Other& other) { return (other.said_done && other.said_last) || other.failed_at; });
    });
    // Credit and memory come back, from the living and the dead.
    worker_->wait_until([&] { return worker_->statistics().backlog_bytes == 0; });

    if (!plan_.peers_may_fail) {
        worker_->quiesce();
        for (const Other& other : others_)
            verdict_.require(!other.is_putting, "a get had not ended when the job was quiet");
        const auto balance = [](std::uint64_t sum, const Other& other) {
            return sum + other.echoes_out - other.echoes_in;
        };
        verdict_.require(worker_->sum(std::accumulate(others_.begin(), others_.end(), std::uint64_t{0}, balance)) == 0,
                         "quiesce returned with messages on their way");
    }
    is_closing_ = true;
    unless_peer_fails([&] { runtime.close(); });
}

void Workload::check_afterwards() {
    if (operations_) operations_->check_memory();
    for (const Other& other : others_) {
        for (const Stream& stream : {other.active, other.tagged})
            verdict_.require(!stream.has_gap || stream.may_have_gap || other.failed_at,
                             "a message was lost without an error");
    }
    constexpr std::size_t too_many_for_chance = 8;
    verdict_.require(std::search_n(exposed_.begin(), exposed_.end(), too_many_for_chance, poison) == exposed_.end(),
                     "the source of a put was read after it had ended");
    verdict_.deliver();
}

std::vector<Workload::Loss> Workload::losses() const {
    std::vector<Loss> losses;
    for (std::uint32_t rank = 0; rank < others_.size(); ++rank) {
        const Other& other = others_[rank];
        if (other.failed_at && !other.said_done) losses.push_back({rank, *other.failed_at});
    }
    return losses;
}

}  // namespace torture
