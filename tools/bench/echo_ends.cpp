#include "bench/echo_ends.hpp"

#include <algorithm>
#include <utility>

namespace tool::bench {
namespace {

constexpr weft::Message<weft::Bytes> echo{5};

}  // namespace

Echoer::Echoer(weft::Worker& worker) : waiter_(worker) {
    worker.on(echo, [this, &worker](weft::Peer client, weft::Bytes payload) {
        ++count_;
        if (late_.empty() && worker.try_send(client, echo, payload).accepted()) return;
        late_.push_back({client, {payload.begin(), payload.end()}});
    });
}

std::uint64_t Echoer::take_count() noexcept {
    return std::exchange(count_, 0);
}

// A reply stays in the queue while it is being sent, so that later ones do not overtake it.
void Echoer::serve() {
    while (true) {
        waiter_.until([this] { return !late_.empty(); });
        for (; !late_.empty(); late_.pop_front()) {
            waiter_.throw_if_interrupted();
            waiter_.worker().send(late_.front().client, echo, weft::Bytes(late_.front().payload));
        }
    }
}

Caller::Caller(weft::Worker& worker, std::uint32_t number, bool verify)
    : waiter_(worker), number_(number), verify_(verify) {
    worker.on(echo, [this](weft::Peer /*server*/, weft::Bytes payload) {
        if (verify_) data_->check("the echo of message", number_, received_, payload);
        ++received_;
    });
}

void Caller::set_load(std::size_t size, std::uint64_t window) {
    data_.emplace(size, verify_);
    window_ = window;
}

std::uint64_t Caller::run(std::uint64_t limit, const std::atomic<bool>& stop) {
    constexpr std::uint64_t longest_burst = 4096;  // between looks at `stop`
    const std::uint64_t first = sent_;
    while (sent_ - first < limit && (sent_ == first || !stop)) {
        send(std::min({window_ - (sent_ - received_), limit - (sent_ - first), longest_burst}));
        waiter_.until([this] { return sent_ - received_ < window_; });
    }
    waiter_.until([this] { return received_ == sent_ && large_pending_ == 0; });
    return sent_ - first;
}

void Caller::send(std::uint64_t count) {
    weft::Worker& worker = waiter_.worker();
    if (data_->payload(0, 0).size() <= worker.eager_limit(server_)) {
        for (; count != 0; --count) worker.send(server_, echo, data_->payload(number_, sent_++));
        return;
    }
    const auto ended = [this](const weft::Status& status) {
        --large_pending_;
        status.throw_if_failed();
    };
    for (; count != 0; --count) {
        ++large_pending_;
        worker.send(server_, echo, data_->payload(number_, sent_++), {.completion = ended});
    }
}

}  // namespace tool::bench
