#include "connection/lookout.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace weft::detail {
namespace {

constexpr std::size_t lines_opened_at_once = 64;
// Long enough to learn that a host does not answer on its link. After it the kernel would try ever more seldom.
constexpr std::chrono::seconds patience_with_connecting{4};
constexpr std::chrono::seconds patience_with_unreachable{30};  // as that of `keep_alive`

std::size_t descriptors_to_spare(std::size_t workers) noexcept {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return std::clamp<std::size_t>(limit.rlim_cur / 8 / workers, 2, 1024);
}

}  // namespace

Lookout::Lookout(const Beacons& beacons, std::size_t workers, Log log)
    : beacons_(beacons), log_(log), most_lines_(descriptors_to_spare(workers)) {}

void Lookout::watch(std::uint32_t rank) {
    if (beacons_.of(rank).port != 0 && watched_.insert(rank).second) waiting_.push_back(rank);
}

std::vector<Lookout::Absence> Lookout::look(Instant now) {
    beacons_.tend();
    states_.clear();
    for (const Post& post : posts_) states_.push_back({post.line.descriptor(), post.line.events(), 0});
    poll(states_.data(), states_.size(), 0);

    std::vector<Absence> absent;
    auto state = states_.begin();
    posts_.remove_if([&](Post& post) {
        if ((state++)->revents == 0) {
            if (post.line.has_connected() || now - post.opened < patience_with_connecting) return false;
            waiting_.push_back(post.rank);
            return true;
        }
        const int error = post.line.update();
        if (error == 0) {
            unreachable_since_.erase(post.rank);
        } else if (std::string cause = judge(post, error, now); !cause.empty()) {
            absent.push_back({post.rank, std::move(cause)});
        } else {
            waiting_.push_front(post.rank);
        }
        return error != 0;
    });
    open_lines(now);
    return absent;
}

// A connection that gets no answer at all proves nothing: the queue of a busy rank may be full.
std::string Lookout::judge(const Post& post, int error, Instant now) {
    if (error == ECONNREFUSED) return "its process has ended, or its runtime has";
    const bool unreachable = error == EHOSTUNREACH || error == ENETUNREACH;
    const bool lost = post.line.has_connected()
                          ? unreachable || error == ETIMEDOUT
                          : unreachable && now - unreachable_since_.try_emplace(post.rank, now).first->second >=
                                               patience_with_unreachable;
    return lost ? concat("its host, ", beacons_.of(post.rank).host.text(),
                         ", no longer answers: ", describe_errno(error))
                : "";
}

void Lookout::open_lines(Instant now) {
    for (std::size_t left = std::min(waiting_.size(), lines_opened_at_once); left != 0; --left) {
        if (posts_.size() >= most_lines_ && !give_way()) return;
        const std::uint32_t rank = waiting_.front();
        try {
            posts_.push_back({rank, Sightline(beacons_.of(rank)), now});
        } catch (const Error& error) {
            if (!std::exchange(warned_, true)) log_.warn("a peer's death may be noticed late: ", error.what());
            most_lines_ = std::max<std::size_t>(posts_.size(), 1);
            return;
        }
        waiting_.pop_front();
    }
}

bool Lookout::give_way() {
    const auto oldest = std::ranges::find_if(posts_, [](const Post& post) { return post.line.has_connected(); });
    if (oldest == posts_.end()) return false;
    waiting_.push_back(oldest->rank);
    posts_.erase(oldest);
    return true;
}

}  // namespace weft::detail
