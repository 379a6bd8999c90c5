// Puts, gets and atomics.

#include "check/check.hpp"
#include "check/window.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <type_traits>

namespace tool::check {
namespace {

/// Pieces lie at odd offsets, each with a gap after it that shows a write past its end.
struct Piece {
    static constexpr std::size_t gap = 61;

    std::size_t offset;
    std::size_t size;
};
constexpr std::array<Piece, 5> pieces{{{1, 1}, {101, 8}, {201, 4097}, {5001, 100'000}, {110'001, 1'000'003}}};
constexpr std::size_t room_for_pieces = pieces.back().offset + pieces.back().size + Piece::gap;

void verify_piece(Trial& trial, const char* kind, weft::Rank source, std::size_t number, weft::Bytes memory) {
    const Piece piece = pieces.at(number);
    const std::string what = fmt::format("{} {} from rank {}", kind, number, source.value());
    trial.evidence().expect_bytes(what, trial.payloads().of(source, number, piece.size),
                                  memory.subspan(piece.offset, piece.size));
    trial.evidence().expect_untouched("the memory after " + what,
                                      memory.subspan(piece.offset + piece.size, Piece::gap));
}

void put_pieces(Trial& trial) {
    Window& window = Window::open(trial, room_for_pieces);
    window.connect();
    for (std::size_t number = 0; number < pieces.size(); ++number) {
        window.put(pieces[number].offset, trial.payloads().mine(number, pieces[number].size),
                   {.remote_completion = trial.tracked()});
    }
    trial.await_tracked();
    trial.meet();
    for (std::size_t number = 0; number < pieces.size(); ++number) {
        verify_piece(trial, "put", trial.previous(), number, window.memory());
    }
    window.close();
}

void get_pieces(Trial& trial) {
    Window& window = Window::open(trial, room_for_pieces);
    std::ranges::fill(window.memory(), std::byte{0xff});  // so that a read past the end shows too
    for (std::size_t number = 0; number < pieces.size(); ++number) {
        std::ranges::copy(trial.payloads().mine(number, pieces[number].size), &window.memory()[pieces[number].offset]);
    }
    window.connect();
    const std::span<std::byte> copy = trial.buffer(room_for_pieces);
    for (const Piece& piece : pieces) {
        window.get(piece.offset, copy.subspan(piece.offset, piece.size), {.completion = trial.tracked()});
    }
    trial.await_tracked();
    for (std::size_t number = 0; number < pieces.size(); ++number)
        verify_piece(trial, "get", trial.next(), number, copy);
    window.close();
}

// The handler checks immediately, since the data must be visible before its notification.
void notified_puts(Trial& trial) {
    constexpr weft::Message<void> landed{1};
    Window& window = Window::open(trial, room_for_pieces);
    auto& notices = trial.keep<std::array<std::size_t, pieces.size()>>();
    trial.worker().on(landed, [&trial, &window, &notices](const weft::Delivery& delivery) {
        const std::size_t number = delivery.immediate().value_or(pieces.size());
        trial.evidence().expect(number < pieces.size(), "a notification has an immediate that was never sent");
        if (number >= pieces.size()) return;
        verify_piece(trial, "notified put", trial.previous(), number, window.memory());
        ++notices[number];
    });
    window.connect();
    for (std::uint32_t number = 0; number < pieces.size(); ++number) {
        window.put(pieces[number].offset, trial.payloads().mine(number, pieces[number].size),
                   {.completion = trial.tracked(), .notify = weft::Notification{landed, number}});
    }
    for (std::size_t number = 0; number < pieces.size(); ++number) {
        trial.await(trial.label("notification", number), [&] { return notices[number] != 0; });
    }
    window.close();
    for (const std::size_t count : notices) trial.evidence().expect_number("notifications of one put", 1, count);
}

std::string why_no_rma(Trial& trial) {
    const weft::ProviderInfo& provider = trial.runtime().provider();
    if (setting_in_force("WEFT_RMA") == "off") return "WEFT_RMA is off";
    if (setting_in_force("WEFT_SILENCE_LIMIT") != "off") return "WEFT_SILENCE_LIMIT rules RMA out here";
    if (trial.outward().is_local()) return provider.local_note;
    return provider.provider + (provider.rma ? " cannot register the memory (see ulimit -l)" : " has no RMA here");
}

// The other checks also pass when weft emulates RMA with messages. This one checks that the provider's RMA was used.
void provider_rma(Trial& trial) {
    constexpr std::size_t size = std::size_t{1} << 20U;
    Window& window = Window::open(trial, size);
    const std::span<std::byte> own = trial.buffer(2 * size);
    const auto& region = trial.keep<weft::Region>(trial.worker().register_memory(own, {weft::Rights::none}));
    std::ranges::copy(trial.payloads().mine(0, size), own.begin());
    window.connect();
    window.put(0, own.first(size), {.remote_completion = trial.tracked(), .region = &region});
    trial.await_tracked();
    window.get(0, own.last(size), {.completion = trial.tracked(), .region = &region});
    window.close();

    trial.evidence().expect_bytes(trial.label("put", 0), trial.payloads().of(trial.previous(), 0, size),
                                  window.memory());
    trial.evidence().expect_bytes(fmt::format("its put, read back from rank {}", trial.next().value()), own.first(size),
                                  own.last(size));
    const weft::Statistics done = trial.worker().statistics();
    if (done.reads == 0 && done.writes == 0) trial.evidence().skip("the data moved in frames: " + why_no_rma(trial));
}

template <class Value>
Value after_atomic(Value before, const weft::Atomic<Value>& change) {
    using Bits = std::make_unsigned_t<Value>;
    switch (change.op) {
        case weft::AtomicOp::add:
            return static_cast<Value>(static_cast<Bits>(before) + static_cast<Bits>(change.operand));
        case weft::AtomicOp::bit_and: return before & change.operand;
        case weft::AtomicOp::bit_or: return before | change.operand;
        case weft::AtomicOp::bit_xor: return before ^ change.operand;
        case weft::AtomicOp::min: return std::min(before, change.operand);
        case weft::AtomicOp::max: return std::max(before, change.operand);
        case weft::AtomicOp::swap: return change.operand;
        case weft::AtomicOp::compare_swap: return before == change.expected ? change.operand : before;
    }
    return before;
}

/// Each operation fetches what the one before it left. Of the two compare-and-swaps, the first finds another value.
template <class Value>
void fetch_with_every_op(Trial& trial, const weft::Descriptor& target, std::size_t offset) {
    using enum weft::AtomicOp;
    constexpr std::array ops{swap, add, bit_or, bit_and, bit_xor, min, max, compare_swap, compare_swap, add};
    auto& fetched = trial.keep<std::array<Value, ops.size()>>();
    std::array<Value, ops.size() + 1> model{};
    for (std::size_t step = 0; step < ops.size(); ++step) {
        const Value guess = step % 2 == 0 ? model[step] : static_cast<Value>(~model[step]);
        const auto operand = trial.payloads().value_of<Value>(trial.runtime().rank(), 8 * step);
        model[step + 1] = after_atomic<Value>(model[step], {ops[step], operand, guess});

        const weft::Atomic<Value> change{ops[step], trial.payloads().my_value<Value>(8 * step), guess};
        const weft::AtomicOptions<Value> options{.previous = &fetched[step], .completion = trial.tracked()};
        trial.post("an atomic", [&] { return trial.worker().try_atomic(target, offset, change, options); });
    }
    trial.await_tracked();
    for (std::size_t step = 0; step < ops.size(); ++step) {
        using Bits = std::make_unsigned_t<Value>;
        trial.evidence().expect_number(
            fmt::format("what {}-bit atomic {} fetched from rank {}", 8 * sizeof(Value), step, trial.next().value()),
            static_cast<Bits>(model[step]), static_cast<Bits>(fetched[step]));
    }
}

void atomic_operations(Trial& trial) {
    struct Sums {
        std::uint64_t integer = 0;
        double real = 0;
    };
    constexpr std::uint64_t adds = 500;
    Window& window = Window::open(trial, sizeof(Sums) + 32);
    Sums& sums = *new (window.memory().data()) Sums;
    const weft::Descriptor& target = window.connect();

    // The owner adds to the same word as its neighbour, at about the same time.
    std::uint64_t expected = adds;
    for (std::uint64_t number = 0; number < adds; ++number) {
        const weft::Atomic<std::uint64_t> integer{.operand = trial.payloads().my_value<std::uint32_t>(number)};
        const weft::Atomic<double> real{.operand = 0.5};
        trial.post("an atomic", [&] { return trial.worker().try_atomic(target, offsetof(Sums, integer), integer); });
        trial.post("an atomic", [&] { return trial.worker().try_atomic(target, offsetof(Sums, real), real); });
        ++std::atomic_ref(sums.integer);
        expected += trial.payloads().value_of<std::uint32_t>(trial.previous(), number);
    }
    fetch_with_every_op<std::uint64_t>(trial, target, sizeof(Sums));
    fetch_with_every_op<std::int64_t>(trial, target, sizeof(Sums) + 8);
    fetch_with_every_op<std::uint32_t>(trial, target, sizeof(Sums) + 16);
    fetch_with_every_op<std::int32_t>(trial, target, sizeof(Sums) + 20);
    window.close();

    const std::string adder = fmt::format(" that rank {} added", trial.previous().value());
    trial.evidence().expect_number("the sum of the integers" + adder, expected, sums.integer);
    trial.evidence().expect_number("the bits of the sum of the doubles" + adder,
                                   std::bit_cast<std::uint64_t>(0.5 * adds), std::bit_cast<std::uint64_t>(sums.real));
    trial.evidence().expect_untouched("the memory after the atomics' words", window.memory().last(8));
}

}  // namespace

Checks one_sided_checks() {
    return {
        {"put", "puts of 1 byte to 1 MB, at odd offsets", put_pieces},
        {"get", "gets of the same", get_pieces},
        {"notification", "a put's data is there when its notification is handled", notified_puts},
        {"rma", "a large put and get go by RMA, between registered memory", provider_rma},
        {"atomics", "every atomic operation on every type, and adds beside the owner's own", atomic_operations},
    };
}

}  // namespace tool::check
