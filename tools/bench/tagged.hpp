#pragma once

#include "bench/operation.hpp"
#include "common/pattern.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tool::bench {

/// Tagged messages between ranks 0 and 1, into receives that name their source and tag and are posted ahead.
class TaggedMessages {
public:
    static constexpr int legs = 2;

    TaggedMessages(Bench& bench, const Shape& shape);

    void one_by_one(std::uint64_t round_trips, Histogram* histogram = nullptr);

    /// From rank 0 to rank 1, which replies after each window.
    void stream(std::uint64_t messages);

private:
    void send(weft::Request& request);
    void post_receive(std::size_t slot, weft::Request& request);
    void check(std::size_t slot);
    void send_windows(std::uint64_t messages);
    void receive_windows(std::uint64_t messages);

    Bench& bench_;
    Shape shape_;
    weft::Peer other_;
    bool large_;
    Pipeline pipeline_;
    Pattern pattern_;
    Landing landing_;
    std::vector<weft::Envelope> envelopes_;
    std::uint64_t sent_ = 0;
    std::uint64_t checked_ = 0;
};

}  // namespace tool::bench
