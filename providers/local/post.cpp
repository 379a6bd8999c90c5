#include "local/post.hpp"

#include "base/text.hpp"

#include <cstring>

namespace weft::detail::local {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);
constexpr std::size_t words_in_first_line = 7;
constexpr std::size_t slots_in_batch = 32;

/// Empty if the bytes do not all lie within.
Bytes part_of(Bytes whole, std::uint64_t offset, std::size_t size) noexcept {
    const bool within = offset % word_size == 0 && offset <= whole.size() && size <= whole.size() - offset;
    return within ? whole.subspan(offset, size) : Bytes();
}

std::uint64_t header_of(const Departure& frame, SlotHeader::Kind kind) noexcept {
    return SlotHeader{.kind = kind,
                      .words = static_cast<std::uint32_t>(frame.bytes.size() / word_size),
                      .has_cq_data = frame.cq_data.has_value(),
                      .cq_data = frame.cq_data.value_or(0)}
        .pack();
}

}  // namespace

Status Post::send(Neighbour& to, const Departure& frame, Operation& operation) {
    const std::size_t size = frame.bytes.size();
    if (size > to.frame_limit || size == 0 || size % word_size != 0) [[unlikely]] {
        return check_departure(frame, to.frame_limit);
    }
    if (to.gone) [[unlikely]] {
        return Neighbours::departure(to);
    }
    if (!has_room(to)) [[unlikely]] {
        return Code::retry;
    }
    if (size > sizeof(Slot::words)) return lend(to, frame, operation);
    publish(to, header_of(frame, SlotHeader::Kind::frame), frame.bytes);
    return {};
}

[[gnu::noinline]] Status Post::lend(Neighbour& to, const Departure& frame, Operation& operation) {
    const Bytes frames = neighbours_.own().frames();
    const std::uint64_t offset =
        reinterpret_cast<std::uintptr_t>(frame.bytes.data()) - reinterpret_cast<std::uintptr_t>(frames.data());
    if (part_of(frames, offset, frame.bytes.size()).empty()) {
        return failure(Code::invalid_argument, "a frame for the same host must lie in the transport's frame memory");
    }
    to.loans.push_back(loans_.create(Loan{.slot = to.sent, .operation = &operation}));
    publish(to, header_of(frame, SlotHeader::Kind::loan), std::as_bytes(std::span(&offset, 1)));
    return Code::pending;
}

// The receiver polls the first line, and takes it back at once, so that is written last and all together.
[[gnu::always_inline]] inline void Post::publish(Neighbour& to, std::uint64_t header, Bytes bytes) noexcept {
    Slot& slot = Area::slots_of(to.out)[to.sent & to.out_mask];
    header |= SlotHeader{.turn = static_cast<std::uint8_t>(++to.sent)}.pack();
    const std::size_t words = bytes.size() / word_size;
    if (words > words_in_first_line) {
        const Bytes rest = bytes.subspan(words_in_first_line * word_size);
        std::memcpy(&slot.words[words_in_first_line], rest.data(), rest.size());
    }
    for (std::size_t word = 0; word < words_in_first_line; ++word) {
        if (word < words) std::memcpy(&slot.words[word], &bytes[word * word_size], word_size);
    }
    slot.header.store(header, std::memory_order_release);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    neighbours_.notify(to);
}

void Post::send_plea(Neighbour& to, Bytes plea) noexcept {
    publish(to, SlotHeader{.kind = SlotHeader::Kind::plea}.pack(), plea);
}

std::size_t Post::receive(Neighbour& from, Listener& listener) {
    from.recent = true;
    std::size_t count = 0;
    do {
        const Slot& slot = from.next_in();
        const SlotHeader header = SlotHeader::unpack(slot.header.load(std::memory_order_relaxed));
        const Bytes inside = std::as_bytes(std::span(slot.words));
        const bool is_loan = header.kind == SlotHeader::Kind::loan;
        const Bytes frame = is_loan ? part_of(from.area.frames(), slot.words[0], header.words * word_size)
                                    : part_of(inside, 0, header.words * word_size);
        if (header.kind == SlotHeader::Kind::plea) [[unlikely]] {
            helper_.on_plea(from, inside);
        } else if (frame.empty()) [[unlikely]] {
            listener.on_peer_failure(from.peer, failure(Code::protocol_error, "its shared memory is damaged"));
        } else {
            Arrival arrival{frame, std::nullopt, no_buffer};
            if (header.has_cq_data) arrival.cq_data = header.cq_data;
            listener.on_frame(arrival);
        }
        if (is_loan) {
            from.in.consumed.store(++from.received);
            neighbours_.notify(from);
        } else {
            from.in.consumed.store(++from.received, std::memory_order_release);
        }
    } while (++count < slots_in_batch && from.has_arrival());
    return count;
}

std::size_t Post::end_returned_loans(Neighbour& neighbour) {
    neighbour.known_consumed = neighbour.out.consumed.load(std::memory_order_acquire);
    std::size_t count = 0;
    for (; !neighbour.loans.empty() && neighbour.loans.front()->slot < neighbour.known_consumed; ++count) {
        end_first_loan(neighbour, {});
        neighbour.recent = true;
    }
    return count;
}

void Post::end_loans(Neighbour& neighbour, const Status& status) {
    while (!neighbour.loans.empty()) end_first_loan(neighbour, status);
}

void Post::end_first_loan(Neighbour& neighbour, const Status& status) {
    Loan& loan = neighbour.loans.pop_front();
    Operation& operation = *loan.operation;
    loans_.destroy(loan);
    operation.on_end(status);
}

}  // namespace weft::detail::local
