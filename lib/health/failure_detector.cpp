#include "health/failure_detector.hpp"

#include "base/text.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t sockets_opened_at_once = 64;
// Long enough for address resolution to report a dead host. After it the kernel's retries would grow ever rarer.
constexpr std::chrono::seconds connect_timeout{4};
constexpr std::chrono::seconds unreachable_timeout{30};  // the same as `keep_alive` allows

std::size_t descriptors_to_spare(std::size_t workers) noexcept {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return std::clamp<std::size_t>(limit.rlim_cur / 8 / workers, 2, 1024);
}

}  // namespace

FailureDetector::FailureDetector(const MonitorPorts& monitor_ports, std::size_t workers, Log log)
    : monitor_ports_(monitor_ports), log_(log), max_sockets_(descriptors_to_spare(workers)) {}

void FailureDetector::monitor(std::uint32_t rank) {
    if (monitor_ports_.of(rank).port != 0 && monitored_.insert(rank).second) waiting_.push_back(rank);
}

std::vector<FailureDetector::Failure> FailureDetector::check(Instant now) {
    monitor_ports_.trim_accept_queue();
    states_.clear();
    for (const Watch& watched : watches_) states_.push_back({watched.socket.descriptor(), watched.socket.events(), 0});
    poll(states_.data(), states_.size(), 0);

    std::vector<Failure> failures;
    auto state = states_.begin();
    watches_.remove_if([&](Watch& watched) {
        if ((state++)->revents == 0) {
            if (watched.socket.has_connected() || now - watched.opened < connect_timeout) return false;
            waiting_.push_back(watched.rank);
            return true;
        }
        const int error = watched.socket.update();
        if (error == 0) {
            unreachable_since_.erase(watched.rank);
        } else if (std::string cause = failure_cause(watched, error, now); !cause.empty()) {
            failures.push_back({watched.rank, std::move(cause)});
        } else {
            waiting_.push_front(watched.rank);
        }
        return error != 0;
    });
    open_sockets(now);
    return failures;
}

// A connection attempt that gets no answer proves nothing, because a busy rank's accept queue may be full.
std::string FailureDetector::failure_cause(const Watch& watched, int error, Instant now) {
    if (error == ECONNREFUSED) return "its process has ended, or its runtime has";
    const bool unreachable = error == EHOSTUNREACH || error == ENETUNREACH;
    const bool lost = watched.socket.has_connected()
                          ? unreachable || error == ETIMEDOUT
                          : unreachable && now - unreachable_since_.try_emplace(watched.rank, now).first->second >=
                                               unreachable_timeout;
    return lost ? concat("its host, ", monitor_ports_.of(watched.rank).host.text(),
                         ", no longer answers: ", describe_errno(error))
                : "";
}

void FailureDetector::open_sockets(Instant now) {
    for (std::size_t left = std::min(waiting_.size(), sockets_opened_at_once); left != 0; --left) {
        if (watches_.size() >= max_sockets_ && !rotate_out_oldest()) return;
        const std::uint32_t rank = waiting_.front();
        try {
            watches_.push_back({rank, MonitorSocket(monitor_ports_.of(rank)), now});
        } catch (const Error& error) {
            if (!std::exchange(warned_, true)) log_.warn("a peer's death may be noticed late: ", error.what());
            max_sockets_ = std::max<std::size_t>(watches_.size(), 1);
            return;
        }
        waiting_.pop_front();
    }
}

bool FailureDetector::rotate_out_oldest() {
    const auto oldest =
        std::ranges::find_if(watches_, [](const Watch& watched) { return watched.socket.has_connected(); });
    if (oldest == watches_.end()) return false;
    waiting_.push_back(oldest->rank);
    watches_.erase(oldest);
    return true;
}

}  // namespace weft::detail
