#pragma once

#include "transport/transport.hpp"

#include <weft/timestamp.hpp>

#include <cstdint>
#include <optional>

namespace weft::detail {

/// Takes timestamps for the engine, which reads no clock itself. A worker has one only if timestamps are on.
class Stamper {
public:
    virtual ~Stamper() = default;
    [[nodiscard]] virtual TimeSource source() const noexcept = 0;
    [[nodiscard]] virtual Timestamp stamp(Moment moment) noexcept = 0;
};

/// When a frame arrived, if timestamps are on. It is packed into one word, since every waiting message keeps one.
class ArrivalTime {
public:
    ArrivalTime() noexcept = default;
    explicit ArrivalTime(const Timestamp& stamp) noexcept
        : word_(static_cast<std::uint64_t>(stamp.time.count()) << 2U | (stamp.source == TimeSource::nic ? nic : 0) |
                (stamp.moment == Moment::noticed ? noticed : 0)) {}

    [[nodiscard]] std::optional<Timestamp> get() const noexcept {
        if (word_ == 0) return std::nullopt;
        return Timestamp{Time(word_ >> 2U), (word_ & nic) != 0 ? TimeSource::nic : TimeSource::host,
                         (word_ & noticed) != 0 ? Moment::noticed : Moment::arrived};
    }

private:
    // Only an adapter stamps the moment `arrived`, so every stamp has at least one of these bits.
    static constexpr std::uint64_t nic = 1;
    static constexpr std::uint64_t noticed = 2;

    std::uint64_t word_ = 0;
};

}  // namespace weft::detail
