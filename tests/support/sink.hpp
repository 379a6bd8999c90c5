#pragma once

#include "support/catch.hpp"
#include "transport/transport.hpp"

#include <vector>

namespace test {

/// Keeps what a bare transport reports. A fault fails the test.
struct Sink final : weft::detail::TransportEvents, weft::detail::TransportRequest {
    void on_frame(const weft::detail::IncomingFrame& arrival) override {
        frames.emplace_back(arrival.bytes.begin(), arrival.bytes.end());
        cq_data = arrival.cq_data;
    }
    void on_error(const weft::Status& status) override { FAIL(status.message()); }
    void on_loss(const weft::Status& status) override { on_error(status); }
    void on_peer_failure(weft::detail::PeerIndex /*peer*/, const weft::Status& status) override { on_error(status); }
    void on_end(const weft::Status& status) override { ends.push_back(status); }

    std::vector<std::vector<std::byte>> frames;
    std::optional<std::uint32_t> cq_data;  // of the last frame
    std::vector<weft::Status> ends;
};

}  // namespace test
