#include "bench/bench.hpp"

#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>

namespace tool::bench {

Bench::Bench(const weft::Options& options, bool own_epoll) : runtime_(options), worker_(runtime_.worker()) {
    if (!own_epoll) return;
    epoll_ = Descriptor(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
    epoll_event event{};
    event.events = EPOLLIN;
    checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, worker_.descriptor(), &event), "epoll_ctl");
}

void Bench::sleep_in_epoll() {
    epoll_event event{};
    epoll_wait(epoll_.get(), &event, 1, -1);
}

Seconds Bench::time(const std::function<void()>& work) {
    worker_.barrier();
    const Clock::time_point start = Clock::now();
    work();
    const Seconds elapsed = Clock::now() - start;
    return Seconds(worker_.sum(rank() == 0 ? elapsed.count() : 0.0));
}

std::uint64_t Bench::calibrate(const std::function<void(std::uint64_t)>& work, Seconds target) {
    time([&] { work(1); });  // makes the connections
    for (std::uint64_t iterations = 1;; iterations *= 4) {
        const Seconds elapsed = time([&] { work(iterations); });
        if (elapsed < target / 10) continue;
        return std::max<std::uint64_t>(
            1, static_cast<std::uint64_t>(static_cast<double>(iterations) * (target / elapsed)));
    }
}

std::uint64_t Bench::peak_resident_bytes() {
    constexpr weft::Message<std::uint64_t> report{0};
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    std::uint64_t peak = 0;
    worker_.on(report, [&](weft::Peer /*source*/, std::uint64_t bytes) { peak = std::max(peak, bytes); });
    worker_.barrier();
    worker_.send(weft::Rank(0), report, static_cast<std::uint64_t>(usage.ru_maxrss) * 1024);
    worker_.quiesce();
    worker_.off(report);
    return peak;
}

}  // namespace tool::bench
