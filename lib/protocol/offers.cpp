#include "protocol/offers.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::detail {
namespace {

Status status_of(wire::Outcome outcome) {
    switch (outcome) {
        case wire::Outcome::arrived: return {};
        case wire::Outcome::declined: return {Code::rejected, "its placement callback did not take it"};
        case wire::Outcome::over_allocation_limit:
            return {Code::rejected,
                    "it is over that rank's WEFT_ALLOCATION_LIMIT, and the handler has no placement callback"};
        case wire::Outcome::unknown_handler: return {Code::unknown_handler, "no handler is registered for that id"};
        case wire::Outcome::wrong_size: return {Code::wrong_size, "that size does not fit the handler's payload type"};
        case wire::Outcome::no_memory: return {Code::rejected, "that rank is at its limit on memory"};
        default: return {Code::rejected, "it could not be fetched"};
    }
}

void gather(const Offered& offered, std::size_t offset, std::span<std::byte> into) {
    auto part = std::partition_point(offered.parts.begin(), offered.parts.end(), [&](const Offered::Part& each) {
        return each.start + each.bytes.size() <= offset;
    });
    for (; !into.empty(); ++part) {
        const Bytes from = part->bytes.subspan(offset - part->start);
        const std::size_t size = std::min(from.size(), into.size());
        std::memcpy(into.data(), from.data(), size);
        into = into.subspan(size);
        offset += size;
    }
}

}  // namespace

Offered& Offers::in_place(PeerState& peer, Parts parts, RegionUse region) {
    Offered& offered = in_frames(peer, parts, std::move(region));
    offered.readable = expose(offered);
    return offered;
}

Offered& Offers::in_frames(PeerState& peer, Parts parts, RegionUse region) {
    Offered draft{.peer = &peer, .region = std::move(region)};
    for (const Bytes part : parts) {
        if (!part.empty()) draft.parts.push_back({.bytes = part, .start = draft.size});
        draft.size += part.size();
    }
    return offers_.create(std::move(draft));
}

Offered& Offers::copy_of(PeerState& peer, Parts parts) {
    std::vector<std::byte> copy;
    copy.reserve(total_size(parts));
    for (const Bytes part : parts) copy.insert(copy.end(), part.begin(), part.end());
    const Bytes whole = copy;
    Offered& offered = in_place(peer, {&whole, 1});
    offered.copy = std::move(copy);
    return offered;
}

bool Offers::disown(std::span<const std::uint64_t> ids) {
    const auto is_exposed = [&](std::uint64_t id) { return find(id) != nullptr && find(id)->readable; };
    if (std::ranges::any_of(ids, is_exposed)) return false;
    for (const std::uint64_t id : ids) {
        Offered* const offered = find(id);
        if (offered == nullptr) continue;
        offered->parts.clear();
        offered->region = {};
        offered->disowned = true;
    }
    return true;
}

void Offers::explain(Reasons& reasons) {
    offers_.for_each([&](const Offered& offered) {
        if (!offered.ended) return;
        reasons.add(*offered.peer, offered.disowned || !offered.copy.empty(),
                    concat("a payload of ", offered.size, " bytes has not been taken by ", name_of(offered.peer->id)));
    });
}

bool Offers::expose(Offered& offered) {
    if (!context_.has_rma_with(*offered.peer) || offered.peer->index == context_.peers.self() ||
        offered.parts.empty() || offered.parts.size() > wire::max_segments) {
        return false;
    }
    // Within a host, a system call costs more than a second copy of this much.
    constexpr std::size_t least_local_rma = std::size_t{64} << 10U;
    const bool local = context_.transport.is_local(offered.peer->index);
    if (local && offered.size < least_local_rma) return false;
    const bool by_region = offered.region.get() != nullptr && !local;
    // A region without a registration has been refused one already.
    if (by_region && offered.region.registration() == nullptr) return false;
    for (Offered::Part& part : offered.parts) {
        if (by_region) {
            part.remote = offered.region.remote(part.bytes.data());
            continue;
        }
        part.registration = context_.try_register(part.bytes, Access::remote_read, offered.peer).value_or(nullptr);
        if (!part.registration) return false;
        part.remote = part.registration->remote;
    }
    return true;
}

void Offers::on_pull(PeerState& peer, const wire::Pull& pull) {
    const Offered* const offered = offers_.find(pull.transfer);
    if (offered == nullptr || offered->peer != &peer || pull.offset > offered->size ||
        pull.size > offered->size - pull.offset || peer.offers.streams == wire::max_pieces) {
        context_.malformed(peer, "it asks for data that was not offered to it");
        return;
    }
    ++peer.offers.streams;
    streaming_.push_back(streams_.create(Stream{.peer = &peer, .rest = pull}));
}

void Offers::push() {
    streaming_.drain([&](Stream& current) {
        if (stream(current)) {
            --current.peer->offers.streams;
            streams_.destroy(current);
        } else {
            streaming_.push_back(current);
        }
    });
}

// True when nothing is left to send.
bool Offers::stream(Stream& stream) {
    constexpr std::size_t heads = wire::record_header_size + sizeof(wire::ChunkHead);
    wire::Pull& rest = stream.rest;
    const Offered* const offered = offers_.find(rest.transfer);
    while (offered != nullptr && rest.size != 0) {
        SendFrame* const frame = link_.acquire(*stream.peer, Priority::bulk);
        if (frame == nullptr) return false;

        // What is asked of memory that may be gone comes as zeros, so that its piece still ends.
        const bool lost = offered->disowned ||
                          (!offered->ended && offered->region.get() != nullptr && offered->region.get()->dropped);
        const std::uint32_t marks = wire::Mark::lost | (offered->disowned ? wire::Mark::withdrawn : 0);
        const std::size_t size = std::min<std::size_t>(rest.size, wire::chunk_limit(stream.peer->body_limit));
        const wire::RecordHeader header{.kind = wire::Kind::chunk,
                                        .subject = lost ? marks : 0,
                                        .size = static_cast<std::uint32_t>(sizeof(wire::ChunkHead) + size)};
        link_.prepare_to_fill(*frame, heads + size);
        wire::store(frame->body(), header.pack());
        wire::store(frame->body() + wire::record_header_size, wire::ChunkHead{rest.piece, rest.offset});
        const std::size_t filled = lost ? 0 : size;
        gather(*offered, rest.offset, {frame->body() + heads, filled});
        std::memset(frame->body() + heads + filled, 0, padded(size) - filled);

        if (!link_.send(*frame, wire::Lane::control, heads + padded(size))) {
            link_.release(*frame);
            return false;
        }
        rest.offset += size;
        rest.size -= size;
    }
    return true;
}

void Offers::on_finished(PeerState& peer, const wire::Finished& finished) {
    Offered* const offered = offers_.find(finished.transfer);
    if (offered == nullptr || offered->peer != &peer || !offered->ended) {
        context_.malformed(peer, "it ends a transfer that was not offered to it");
        return;
    }
    end(*offered, status_of(finished.outcome));
}

void Offers::end(Offered& offered, const Status& status) {
    const auto ended = std::move(offered.ended);
    offers_.destroy(offered);  // deregisters, which must be over before the buffer is the program's again
    ended(status);
}

void Offers::abandon(const PeerState* peer, const Status& status) {
    offers_.for_each([&](Offered& offered) {
        if (offered.ended && (peer == nullptr || offered.peer == peer)) end(offered, status);
    });
}

}  // namespace weft::detail
