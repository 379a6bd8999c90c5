#include "protocol/large_sends.hpp"

#include "base/quantity.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t transfer_footprint = 256;

std::string_view explain(wire::Outcome outcome) {
    switch (outcome) {
        case wire::Outcome::declined: return "its placement callback did not take it";
        case wire::Outcome::over_allocation_limit:
            return "it is over that rank's WEFT_ALLOCATION_LIMIT, and the handler has no placement callback";
        case wire::Outcome::unknown_handler: return "no handler is registered for that id";
        case wire::Outcome::wrong_size: return "that size does not fit the handler's payload type";
        default: return "it could not be fetched";
    }
}

}  // namespace

Status LargeSends::post(PeerState& peer, const Item& payload, const SendOptions& options, Origin origin) {
    const bool copy = !Notifier::wanted(options.completion);
    const std::size_t charge = transfer_footprint + (copy ? payload.size : 0);
    const std::size_t with_offer = charge + FrameStore::block_footprint;
    const std::size_t share = context_.backlog.share_of_peer(origin);
    if (with_offer > share) {
        return failure(Code::backlog_full, "a payload of ", payload.size,
                       " bytes with no completion must be copied, and the backlog has at most ", format_size(share),
                       " for that. Give the send a completion, or raise WEFT_BACKLOG.");
    }
    if (peer.large_sends.charged + with_offer > share || !context_.backlog.admits(origin, with_offer))
        return Code::retry;

    Transfer draft{.peer = &peer, .handler = payload.handler, .size = payload.size, .charge = charge};
    describe(draft, payload.parts, copy);
    std::array<wire::Segment, wire::max_segments> segments{};
    const Bytes exposed = std::as_bytes(std::span(segments).first(expose(draft, segments)));

    Transfer& transfer = transfers_.create(std::move(draft));
    const wire::OfferHead head{transfer.id, transfer.size, wire::Immediate::from(options.immediate)};
    const Item offer{
        wire::Kind::offer, payload.handler, wire::bytes_of(head), {&exposed, 1}, sizeof(head) + exposed.size()};
    if (!outbox_.post(peer, offer, origin)) {
        transfers_.destroy(transfer);
        return Code::retry;
    }
    transfer.notifier = Notifier(options.completion);
    context_.backlog.take(charge);
    peer.large_sends.charged += charge;
    ++context_.statistics.large_sent;
    return copy ? Code::done : Code::pending;
}

void LargeSends::describe(Transfer& transfer, Parts parts, bool copy) {
    if (copy) {
        transfer.copy.reserve(transfer.size);
        for (const Bytes part : parts) transfer.copy.insert(transfer.copy.end(), part.begin(), part.end());
        transfer.parts.push_back({.bytes = transfer.copy});
        return;
    }
    std::size_t start = 0;
    for (const Bytes part : parts) {
        if (!part.empty()) transfer.parts.push_back({.bytes = part, .start = start});
        start += part.size();
    }
}

// Returns how many segments the receiver can read. With none it pulls chunks, which always works.
std::size_t LargeSends::expose(Transfer& transfer, std::span<wire::Segment, wire::max_segments> segments) {
    if (!context_.transport.info().rma || transfer.peer->index == context_.peers.self() ||
        transfer.parts.size() > segments.size()) {
        return 0;
    }
    std::size_t count = 0;
    for (Part& part : transfer.parts) {
        part.registration = context_.try_register(part.bytes, Access::remote_read).value_or(nullptr);
        if (!part.registration) return 0;
        segments[count++] = {part.registration->remote.address, part.registration->remote.key, part.bytes.size()};
    }
    return count;
}

void LargeSends::on_pull(PeerState& peer, const wire::Pull& pull) {
    const Transfer* const transfer = transfers_.find(pull.transfer);
    if (transfer == nullptr || transfer->peer != &peer || pull.offset > transfer->size ||
        pull.size > transfer->size - pull.offset || peer.large_sends.streams == wire::max_pieces) {
        context_.malformed(peer, "it asks for data that was not offered to it");
        return;
    }
    ++peer.large_sends.streams;
    streaming_.push_back(streams_.create(Stream{.peer = &peer, .rest = pull}));
}

void LargeSends::push() {
    streaming_.drain([&](Stream& current) {
        if (stream(current)) {
            --current.peer->large_sends.streams;
            streams_.destroy(current);
        } else {
            streaming_.push_back(current);
        }
    });
}

// True when nothing is left to send.
bool LargeSends::stream(Stream& stream) {
    constexpr std::size_t heads = wire::record_header_size + sizeof(wire::ChunkHead);
    wire::Pull& rest = stream.rest;
    const Transfer* const transfer = transfers_.find(rest.transfer);
    while (transfer != nullptr && rest.size != 0) {
        SendFrame* const frame = link_.acquire(*stream.peer, Priority::bulk);
        if (frame == nullptr) return false;

        const std::size_t size = std::min<std::size_t>(rest.size, wire::chunk_limit(stream.peer->body_limit));
        const wire::RecordHeader header{.kind = wire::Kind::chunk,
                                        .size = static_cast<std::uint32_t>(sizeof(wire::ChunkHead) + size)};
        wire::store(frame->body(), header.pack());
        wire::store(frame->body() + wire::record_header_size, wire::ChunkHead{rest.piece, rest.offset});
        read(*transfer, rest.offset, {frame->body() + heads, size});
        std::memset(frame->body() + heads + size, 0, padded(size) - size);

        if (!link_.send(*frame, wire::Lane::control, heads + padded(size))) {
            link_.release(*frame);
            return false;
        }
        rest.offset += size;
        rest.size -= size;
    }
    return true;
}

void LargeSends::read(const Transfer& transfer, std::size_t offset, std::span<std::byte> into) {
    auto part = std::partition_point(transfer.parts.begin(), transfer.parts.end(),
                                     [&](const Part& each) { return each.start + each.bytes.size() <= offset; });
    for (; !into.empty(); ++part) {
        const Bytes from = part->bytes.subspan(offset - part->start);
        const std::size_t size = std::min(from.size(), into.size());
        std::memcpy(into.data(), from.data(), size);
        into = into.subspan(size);
        offset += size;
    }
}

void LargeSends::on_finished(PeerState& peer, const wire::Finished& finished) {
    Transfer* const transfer = transfers_.find(finished.transfer);
    if (transfer == nullptr || transfer->peer != &peer) {
        context_.malformed(peer, "it ends a transfer that was not offered to it");
    } else if (finished.outcome == wire::Outcome::arrived) {
        end(*transfer, {});
    } else {
        end(*transfer, failure(Code::rejected, name_of(peer.id), " rejected a message of ", transfer->size,
                               " bytes for handler ", transfer->handler, ": ", explain(finished.outcome)));
    }
}

void LargeSends::end(Transfer& transfer, const Status& status) {
    Notifier notifier = std::move(transfer.notifier);
    context_.backlog.give_back(transfer.charge);
    transfer.peer->large_sends.charged -= transfer.charge;
    if (transfer.flushing) --flushing_;
    transfers_.destroy(transfer);  // deregisters, which must be over before the buffer is the program's again
    if (!notifier.end(status, callbacks_) && status.failed()) context_.faults.report(status);
}

void LargeSends::begin_flush() {
    if (flushing_ == transfers_.size()) return;
    transfers_.for_each([](Transfer& transfer) { transfer.flushing = true; });
    flushing_ = transfers_.size();
}

void LargeSends::abandon(const PeerState* peer, const Status& status) {
    transfers_.for_each([&](Transfer& transfer) {
        if (peer == nullptr || transfer.peer == peer) end(transfer, status);
    });
}

}  // namespace weft::detail
