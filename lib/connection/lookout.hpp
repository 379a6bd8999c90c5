#pragma once

#include "base/log.hpp"
#include "connection/beacons.hpp"
#include "connection/contact.hpp"

#include <poll.h>

#include <cstdint>
#include <deque>
#include <list>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace weft::detail {

/// Watches other ranks' beacons for one worker. A line that ends is opened again, and only a refusal, or a host that
/// stays out of reach, is evidence. Where there are more ranks to watch than descriptors to spare, they take turns.
class Lookout {
public:
    struct Absence {
        std::uint32_t rank = 0;
        std::string cause;
    };

    /// `workers` share the process's descriptors.
    Lookout(const Beacons& beacons, std::size_t workers, Log log);

    void watch(std::uint32_t rank);
    /// Each rank is reported once.
    std::vector<Absence> look(Instant now);

private:
    struct Post {
        std::uint32_t rank;
        Sightline line;
        Instant opened;
    };

    /// Empty if it is no evidence.
    std::string judge(const Post& post, int error, Instant now);
    void open_lines(Instant now);
    bool give_way();

    const Beacons& beacons_;
    Log log_;
    std::size_t most_lines_;
    std::unordered_set<std::uint32_t> watched_;
    std::deque<std::uint32_t> waiting_;  // for a line
    std::list<Post> posts_;              // the oldest first
    std::vector<pollfd> states_;         // kept, so that a look allocates nothing
    std::unordered_map<std::uint32_t, Instant> unreachable_since_;
    bool warned_ = false;
};

}  // namespace weft::detail
