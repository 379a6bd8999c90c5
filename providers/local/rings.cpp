#include "local/rings.hpp"

#include "base/prefetch.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::detail::local {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);
constexpr std::size_t words_in_first_line = 7;
constexpr std::size_t slots_in_batch = 32;
constexpr std::size_t most_slots_in_exchange = 2;
constexpr std::size_t slots_ahead = 2;

/// The sub-range of `whole`, or an empty one if it is misaligned or out of bounds.
Bytes part_of(Bytes whole, std::uint64_t offset, std::size_t size) noexcept {
    const bool within = offset % word_size == 0 && offset <= whole.size() && size <= whole.size() - offset;
    return within ? whole.subspan(offset, size) : Bytes();
}

// The receiver has the cache lines of a frame that it has read. Taking them back now, when the sender is usually idle,
// saves the next message that wait.
void take_back_lines(Bytes frame) noexcept {
    constexpr std::size_t line_size = 64;
    for (std::size_t at = 0; at < frame.size(); at += line_size) prefetch_for_writing(&frame[at]);
}

std::uint64_t header_of(const OutgoingFrame& frame, SlotHeader::Kind kind) noexcept {
    return SlotHeader{.kind = kind,
                      .words = static_cast<std::uint32_t>(frame.bytes.size() / word_size),
                      .has_cq_data = frame.cq_data.has_value(),
                      .cq_data = frame.cq_data.value_or(0)}
        .pack();
}

[[gnu::always_inline]] inline void deliver(const LocalPeer& from, SlotHeader header, Bytes frame,
                                           TransportEvents& listener) {
    if (frame.empty()) [[unlikely]] {
        listener.on_peer_failure(from.peer, failure(Code::protocol_error, "its shared memory is damaged"));
        return;
    }
    IncomingFrame arrival{frame, std::nullopt, no_buffer};
    if (header.has_cq_data) arrival.cq_data = header.cq_data;
    listener.on_frame(arrival);
}

}  // namespace

Status Rings::send(LocalPeer& to, const OutgoingFrame& frame, TransportRequest& operation) {
    const std::size_t size = frame.bytes.size();
    if (size > to.frame_limit || size == 0 || size % word_size != 0) [[unlikely]] {
        return check_outgoing_frame(frame, to.frame_limit);
    }
    if (to.gone) [[unlikely]] {
        return LocalPeers::exit_status(to);
    }
    if (!has_room(to)) [[unlikely]] {
        return Code::retry;
    }
    if (size > sizeof(Slot::words)) return send_in_place(to, frame, operation);
    publish(to, header_of(frame, SlotHeader::Kind::frame), frame.bytes);
    return {};
}

[[gnu::noinline]] Status Rings::send_in_place(LocalPeer& to, const OutgoingFrame& frame, TransportRequest& operation) {
    const Bytes frames = local_peers_.own().frames();
    const std::uint64_t offset =
        reinterpret_cast<std::uintptr_t>(frame.bytes.data()) - reinterpret_cast<std::uintptr_t>(frames.data());
    if (part_of(frames, offset, frame.bytes.size()).empty()) {
        return failure(Code::invalid_argument, "a frame for the same host must lie in the transport's frame memory");
    }
    to.in_place_sends.push_back(
        in_place_pool_.create(InPlaceSend{.slot = to.sent, .frame = frame.bytes, .operation = &operation}));
    publish(to, header_of(frame, SlotHeader::Kind::in_place), std::as_bytes(std::span(&offset, 1)));
    return Code::pending;
}

// The receiver polls the slot's first cache line and takes it back after each store, so that line is written last and
// in one burst.
[[gnu::always_inline]] inline void Rings::publish(LocalPeer& to, std::uint64_t header, Bytes bytes) noexcept {
    Slot& slot = to.slot_out(to.sent);
    header |= SlotHeader{.sequence = static_cast<std::uint8_t>(++to.sent)}.pack();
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
    local_peers_.notify(to);
    // In a stream, that fence waits for the slot's line unless it was fetched ahead. In an exchange, such a prefetch
    // would only take a line that the peer is about to poll.
    if (++to.unanswered > most_slots_in_exchange && to.sent + slots_ahead - to.known_consumed <= to.out_mask)
        prefetch_for_writing(&to.slot_out(to.sent + slots_ahead));
}

void Rings::send_copy_request(LocalPeer& to, Bytes request) noexcept {
    publish(
        to,
        SlotHeader{.kind = SlotHeader::Kind::request, .words = static_cast<std::uint32_t>(request.size() / word_size)}
            .pack(),
        request);
}

// A slot is copied out and given back first, so that the ring turns over even while a handler is slow.
std::size_t Rings::receive(LocalPeer& from, TransportEvents& listener) {
    // In an exchange, taking the line that the peer polls can overlap the handling of its message. The peer soon takes
    // it back, so this is done twice, and not for a frame of several lines, which is slower to read.
    const bool expects_reply =
        std::exchange(from.unanswered, 0) != 0 &&
        SlotHeader::unpack(from.next_in().header.load(std::memory_order_relaxed)).words <= words_in_first_line;
    if (expects_reply) prefetch_for_writing(&from.slot_out(from.sent));
    from.recent = true;
    if (from.reading != 0) [[unlikely]] {
        from.in.kept.store(from.reading, std::memory_order_relaxed);
    }
    std::size_t count = 0;
    do {
        const Slot& slot = from.next_in();
        const SlotHeader header = SlotHeader::unpack(slot.header.load(std::memory_order_relaxed));
        ++from.received;
        if (count != 0) __builtin_prefetch(&from.next_in());
        if (header.kind == SlotHeader::Kind::in_place) {
            receive_in_place(from, header, slot.words[0], listener);
            if (listener.is_waiting) return count + 1;
            continue;
        }
        decltype(Slot::words) words;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        std::memcpy(words.data(), slot.words.data(), words_in_first_line * word_size);  // inline, unlike copy_n
        if (header.words > words_in_first_line) {
            std::copy_n(slot.words.begin(), std::min<std::size_t>(header.words, words.size()), words.begin());
        }
        from.in.consumed.store(from.received, std::memory_order_release);
        const Bytes inside = std::as_bytes(std::span(words));
        if (header.kind == SlotHeader::Kind::request) [[unlikely]] {
            assistant_.on_copy_request(from, inside);
        } else {
            deliver(from, header, part_of(inside, 0, header.words * word_size), listener);
        }
    } while (++count < slots_in_batch && from.has_arrival());
    if (expects_reply && from.unanswered == 0) prefetch_for_writing(&from.slot_out(from.sent));
    return count;
}

void Rings::receive_in_place(LocalPeer& from, SlotHeader header, std::uint64_t offset, TransportEvents& listener) {
    const std::uint64_t outer = std::exchange(from.reading, from.received);
    const ScopeExit give_back([&] {
        from.reading = outer;
        from.in.kept.store(outer, std::memory_order_release);
        from.in.consumed.store(from.received);
        local_peers_.notify(from);
    });
    deliver(from, header, part_of(from.area.frames(), offset, header.words * word_size), listener);
}

std::size_t Rings::end_consumed_sends(LocalPeer& local_peer) {
    const std::uint64_t consumed = local_peer.known_consumed = local_peer.out.consumed.load(std::memory_order_acquire);
    const std::uint64_t kept = local_peer.out.kept.load(std::memory_order_acquire);
    List<InPlaceSend>& sends = local_peer.in_place_sends;
    InPlaceSend* passed = nullptr;
    std::size_t count = 0;
    while (!sends.empty() && sends.front()->slot < consumed) {
        if (sends.front()->slot + 1 == kept) [[unlikely]] {
            passed = &sends.pop_front();
            continue;
        }
        take_back_lines(sends.front()->frame);
        end_oldest_send(local_peer, {});
        local_peer.recent = true;
        ++count;
    }
    if (passed != nullptr) sends.insert_after(nullptr, *passed);
    return count;
}

void Rings::end_in_place_sends(LocalPeer& local_peer, const Status& status) {
    while (!local_peer.in_place_sends.empty()) end_oldest_send(local_peer, status);
}

void Rings::end_oldest_send(LocalPeer& local_peer, const Status& status) {
    InPlaceSend& in_place = local_peer.in_place_sends.pop_front();
    TransportRequest& operation = *in_place.operation;
    in_place_pool_.destroy(in_place);
    operation.on_end(status);
}

}  // namespace weft::detail::local
