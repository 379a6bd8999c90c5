// Large data that lands in memory of the receiver's choice.

#include "check/check.hpp"
#include "check/stream.hpp"

#include <fmt/core.h>

#include <array>

namespace tool::check {
namespace {

/// Allocates a buffer for each RTS, and records its address. Create it with `Trial::keep`.
class Places {
public:
    explicit Places(Trial& trial) : trial_(trial) {}

    [[nodiscard]] weft::HandlerOptions options() {
        return {.place = [this](const weft::Offer& offer) -> std::optional<weft::Placement> {
            if (offer.size > largest_payload) return std::nullopt;
            return weft::Placement{given_.emplace_back(trial_.buffer(offer.size + margin)).first(offer.size)};
        }};
    }

    /// `number` counts the messages.
    void verify(const std::string& what, std::size_t number, weft::Bytes data) const {
        const bool in_place = number < given_.size() && data.data() == given_[number].data();
        trial_.evidence().expect(in_place, what + " is not where it was placed");
        if (in_place) trial_.evidence().expect_untouched("the memory after " + what, given_[number].last(margin));
    }

private:
    static constexpr std::size_t margin = 64;

    Trial& trial_;
    std::vector<std::span<std::byte>> given_;
};

void placed_messages(Trial& trial) {
    auto& places = trial.keep<Places>(trial);
    const auto sizes = [](const Link& link) { return Sizes{link.eager_limit + 1, 100'000, 1'000'003}; };
    const auto inspect = [&trial, &places](std::size_t number, const weft::Delivery& delivery, weft::Bytes payload) {
        const std::string what = trial.label("message", number);
        trial.evidence().expect(delivery.placed(), what + " does not say that it was placed");
        places.verify(what, number, payload);
    };
    Stream::open(trial, {.sizes = sizes, .inspect = inspect, .handler = places.options()}).exchange();
}

void message_with_buffers(Trial& trial) {
    static constexpr std::array<std::size_t, 4> sizes{1, 5000, 1'000'003, 70'000};
    auto& places = trial.keep<Places>(trial);
    const auto inspect = [&trial, &places](std::size_t /*number*/, const weft::Delivery& delivery,
                                           weft::Bytes /*payload*/) {
        trial.evidence().expect_number("the buffers of the message", sizes.size(), delivery.buffers().size());
        if (delivery.buffers().size() != sizes.size()) return;
        for (std::size_t index = 0; index < sizes.size(); ++index) {
            const std::string what = trial.label("buffer", index);
            trial.evidence().expect_bytes(what, trial.payloads().of(trial.previous(), index, sizes[index]),
                                          delivery.buffers()[index]);
            places.verify(what, index, delivery.buffers()[index]);
        }
    };
    Stream& stream = Stream::open(trial, {.sizes = fixed({0}), .inspect = inspect, .handler = places.options()});

    std::array<weft::Buffer, sizes.size()> buffers;
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        buffers[index] = {trial.payloads().mine(index, sizes[index]), trial.tracked()};
    }
    stream.send(0, {.buffers = buffers});
    stream.await_all();
}

}  // namespace

Checks zero_copy_checks() {
    return {
        {"zero-copy", "large messages land where the placement callback says", placed_messages},
        {"multi-buffer", "one message brings several buffers, each to its own place", message_with_buffers},
    };
}

}  // namespace tool::check
