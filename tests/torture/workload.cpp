#include "torture/workload.hpp"

#include <utility>

namespace torture {

bool Workload::unless_peer_fails(const std::function<void()>& call) {
    try {
        lock_.released(call);
        return true;
    } catch (const weft::Error& error) {
        // A peer may have failed between the messages of a batch and their announcement.
        const bool is_of_peer = error.code() == weft::Code::peer_failed || error.code() == weft::Code::unmatched;
        if (!is_of_peer || !plan_.peers_may_fail) verdict_.reject(error.what());
        return false;
    }
}

void Workload::note_error(const std::exception_ptr& error) {
    const ModelLock::Callback held(lock_);
    try {
        std::rethrow_exception(error);
    } catch (const weft::Error& failure) {
        // tcp reports a frame that its sender's end has cut short, and cannot say whose it was.
        const weft::Code code = failure.code();
        const bool is_of_peer = code == weft::Code::peer_failed || code == weft::Code::transport_error ||
                                code == weft::Code::unmatched || code == weft::Code::bad_region;
        if (!is_of_peer || !plan_.peers_may_fail) verdict_.reject(failure.what());
    }
}

void Workload::wait_until(const std::function<bool()>& predicate) {
    const auto holds = [&] {
        const ModelLock::Callback held(lock_);
        verdict_.deliver();  // a broken contract says more than the hang that may follow from it
        return predicate();
    };
    lock_.released([&] {
        if (hooks_.wait_until) {
            hooks_.wait_until(holds);
        } else {
            worker_->wait_until(holds);
        }
    });
}

// At least a header's size. Ranks may have different eager limits, so sizes that they must agree on are drawn without.
std::size_t Workload::some_size(Random& random, std::size_t eager_limit) const {
    if (random.one_in(6)) {
        const std::array<std::size_t, 6> thresholds{256, 4096, 16384, 65536, eager_limit, eager_limit};
        const std::size_t threshold = thresholds[random.below(thresholds.size())];
        if (threshold != 0 && threshold + 8 <= plan_.largest_payload) return threshold - 16 + random.below(25);
    }
    return sizeof(Header) + random.below((plan_.largest_payload - sizeof(Header)) >> random.below(4) * 3);
}

// Cuts `memory` into segments, and moves them so that no segment follows its predecessor in memory.
std::vector<Workload::Segment> Workload::scatter(Memory& memory) {
    if (random_.one_in(2)) return {{0, memory}};
    std::vector<std::size_t> ends(2 + random_.below(random_.one_in(8) ? 100 : 3));
    for (std::size_t& end : ends) end = random_.below(memory.size());
    ends.back() = memory.size();
    std::ranges::sort(ends);

    const Memory whole = memory;
    std::vector<Segment> segments;
    std::size_t offset = 0;
    for (const std::size_t end : ends) {
        segments.push_back({offset, std::span(memory).subspan(memory.size() - end, end - offset)});
        std::ranges::copy(std::span(whole).subspan(offset, end - offset), segments.back().memory.begin());
        offset = end;
    }
    return segments;
}

// Where a peer may fail, the split may succeed on some ranks alone, so the team carries only collectives.
unsigned Workload::scopes_shared_with(std::uint32_t peer) const {
    return team_ && !plan_.peers_may_fail && peer >= first_in_team_ ? 2 : 1;
}

void Workload::split_team(Random& common) {
    first_in_team_ = common.one_in(2) && peers_.size() > 2 ? 1 : 0;
    team_may_give_up_ = common.one_in(4);
    const auto colour = rank_ >= first_in_team_ ? std::optional(0U) : std::nullopt;
    std::unique_ptr<weft::Group> members;
    unless_peer_fails([&] { members = worker_->split(colour, -std::int64_t{rank_}); });
    if (!members) return;
    team_ = std::move(members);
    lock_.released([&] {
        listen_for_messages(team);
        listen_for_batches(team);
        listen_for_notifications(team);
    });
}

// The kinds that both the program and a handler may post.
void Workload::post_some_operation() {
    const auto to = static_cast<std::uint32_t>(random_.below(peers_.size()));
    const std::uint64_t kind = random_.below(peers_[to].regions ? 11 : 6);
    if (kind < 3) {
        send(to);
    } else if (kind < 5) {
        send_tagged(to);
    } else if (kind == 5) {
        call(to);
    } else if (kind == 6) {
        get(to);
    } else if (kind < 9) {
        atomic(to);
    } else {
        put(to);
    }
}

void Workload::take_step() {
    const auto to = static_cast<std::uint32_t>(random_.below(peers_.size()));
    const std::uint64_t kind = random_.below(36);
    if (kind < 3) {
        send_burst(to);
    } else if (kind == 3) {
        send_batch(to);
    } else if (kind == 4) {
        send_poke(to);
    } else if (kind < 12) {
        lock_.released([&] { worker_->progress(); });
    } else {
        post_some_operation();
    }
    operations_->tend();
    const std::size_t backlog = lock_.released([&] { return worker_->statistics().backlog_bytes; });
    if (backlog > plan_.backlog_limit) verdict_.reject("the backlog outgrew its limit, to " + std::to_string(backlog));
}

void Workload::run(weft::Runtime& runtime, const Hooks& hooks) {
    weft::Region region;  // its destructor calls into weft, so it outlasts the lock
    const auto held = lock_.hold_for_program();
    hooks_ = hooks;
    region_ = &region;
    worker_ = &runtime.worker();
    rank_ = runtime.rank().value();
    peers_.resize(runtime.size());
    Random common(plan_.seed);  // every rank draws the same from it
    random_ = Random(common() + rank_);
    operations_.emplace(*worker_, plan_, verdict_, random_, lock_);

    // No handler runs yet, so these need not release the lock.
    eager_limit_ = worker_->eager_limit(weft::Rank((rank_ + 1) % runtime.size()));
    worker_->on_error([this](const std::exception_ptr& error) { note_error(error); });
    worker_->on(weft::Message<Regions>{regions_id}, [this](weft::Peer source, const Regions& theirs) {
        const ModelLock::Callback in_handler(lock_);
        peers_[source.rank().value()].regions = theirs;
    });
    listen_for_messages(job);
    listen_for_batches(job);
    listen_for_notifications(job);
    listen_for_tagged();
    if (hooks_.listening) lock_.released(hooks_.listening);

    const Regions regions = lock_.released([&] { return expose_memory(); });
    for (std::uint32_t to = 0; to < runtime.size(); ++to)
        unless_peer_fails([&] { worker_->send(weft::Rank(to), weft::Message<Regions>{regions_id}, regions); });
    split_team(common);
    handlers_may_post_ = true;
    if (hooks_.started) lock_.released(hooks_.started);

    // In virtual time some ranks are much slower than others, so that credit runs out and backlogs fill.
    const bool is_slow = random_.one_in(4);
    const std::size_t series_step = plan_.has_collective_series ? common.below(plan_.steps) : SIZE_MAX;
    for (std::size_t step = 0; step < plan_.steps; ++step) {
        take_step();
        if (step == series_step || common.one_in(16)) post_collectives(common, step == series_step);
        if (is_slow) weft::simulate_work(std::chrono::microseconds(20));
        if (random_.one_in(16)) weft::simulate_work(std::chrono::microseconds(250));  // long enough for the helper
        verdict_.deliver();
    }
    finish(runtime, common);
    verdict_.deliver();
}

void Workload::finish(weft::Runtime& runtime, Random& common) {
    wait_until([&] { return operations_->have_ended(); });
    handlers_may_post_ = false;
    wait_until([&] { return operations_->have_ended(); });
    for (std::uint32_t to = 0; to < peers_.size(); ++to) {
        send_end_of_active(to);
        send_end_of_tagged(to);
    }
    wait_until([&] {
        for (std::uint32_t from = 0; from < peers_.size(); ++from) {
            const PeerModel& peer = peers_[from];
            const bool has_finished = peer.ends_of_active == scopes_shared_with(from) && peer.has_end_of_tagged;
            if (!has_finished && !peer.failed_at) return false;
        }
        return operations_->have_ended();  // the receives of the last batches
    });
    // Credit and memory come back, from the living and the dead.
    wait_until([&] { return worker_->statistics().backlog_bytes == 0; });

    if (plan_.peers_may_fail) {
        // With a message stuck on a cut link, `close` would poll in rounds until the cut is found. That is half a
        // minute of virtual time, which takes minutes to simulate. `flush` sleeps through it.
        is_closing_ = true;
        unless_peer_fails([&] { worker_->flush(); });
    } else {
        check_quiet_job(common);
        is_closing_ = true;
    }
    unless_peer_fails([&] { runtime.close(); });
}

void Workload::check_quiet_job(Random& common) {
    const bool closes_region = common.one_in(2);
    lock_.released([&] {
        worker_->quiesce();
        if (closes_region) region_->close();
    });
    for (const PeerModel& peer : peers_)
        verdict_.require(!peer.is_putting, "a get had not ended when the job was quiet");
    verdict_.require(lock_.released([&] { return worker_->statistics().tagged_held; }) == 0,
                     "an unexpected message is left, though each had a receive");
    check_exposed_memory();

    auto sums = balance_;
    lock_.released([&] { worker_->allreduce(weft::Reduce::sum, sums, sums); });
    verdict_.require(sums[echoes] == 0 && sums[pokes] == 0, "quiesce returned with messages on their way");
    verdict_.require(sums[notifications] == 0, "a put's notification was lost or repeated");
    verdict_.require(sums[appended_bytes] == 0, "a put's data was not there when the job was quiet");
    verdict_.require(sums[shared_adds] == 0 && sums[own_words] == 0, "an atomic was lost or applied twice");

    if (!closes_region) return;
    const auto next = static_cast<std::uint32_t>((rank_ + 1) % peers_.size());
    get_from_closed(peers_[next].regions->open);
    wait_until([&] { return operations_->have_ended(); });
}

void Workload::check_afterwards() {
    if (operations_) operations_->check_memory();
    while (!leases_.empty()) check_oldest_lease();
    for (const PeerModel& peer : peers_) {
        for (const Stream& stream : {peer.active[job], peer.active[team], peer.tagged})
            verdict_.require(!stream.has_gap || stream.may_have_gap || peer.failed_at,
                             "a message was lost or overtaken without an error");
    }
    constexpr std::size_t too_many_for_chance = 8;
    verdict_.require(std::search_n(exposed_.begin(), exposed_.end(), too_many_for_chance, poison) == exposed_.end(),
                     "the source of a put was read after it had ended");
    verdict_.deliver();
}

std::vector<Workload::Loss> Workload::losses() const {
    std::vector<Loss> losses;
    for (std::uint32_t rank = 0; rank < peers_.size(); ++rank) {
        const PeerModel& peer = peers_[rank];
        if (peer.failed_at && peer.ends_of_active == 0) losses.push_back({rank, *peer.failed_at});
    }
    return losses;
}

}  // namespace torture
