// The side of the rendezvous that moves the data: its receiver, or the initiator of a put or get.

#include "base/extents.hpp"
#include "base/quantity.hpp"
#include "engine/rendezvous/rendezvous.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t most_chunks = 128;                    // in flight, with all peers
constexpr std::size_t largest_rma_chunk = 4 * mebibyte;     // over tcp, frames wait behind a chunk
constexpr std::size_t small_rma_chunk = 64 * kibibyte;      // these are not limited to `max_chunks` for each peer
constexpr std::size_t tcp_exchange_chunk = 256 * kibibyte;  // see `rma_chunk_size`
constexpr std::size_t frames_in_chunk = 64;                 // of the usual size

Status withdrawn_by(const PeerState& peer) {
    return failure(Code::cancelled, name_of(peer.id), " gave up sending it");
}

Status region_destroyed() {
    return failure(Code::bad_region, "the region that holds its buffer has been destroyed");
}

}  // namespace

/// A copy between `buffer` and a peer's memory. The transfers with one peer take turns at starting a chunk.
class Rendezvous::Transfer final : public Op, public ListNode<Transfer> {
public:
    explicit Transfer(Rendezvous& rendezvous) noexcept : owner(rendezvous) {}

    void resume() override {
        Rendezvous& rendezvous = owner;
        PeerState& with = *peer;
        if (!has_chunks_to_start()) finish_starting();
        rendezvous.start_chunks(with);
    }

    [[nodiscard]] bool has_chunks_to_start() const noexcept { return started < buffer.size && !failed(); }

    /// It starts no more chunks, and ends when those in flight have. That may be within the call.
    void finish_starting() {
        LinkedList<Transfer>::remove(*this);
        owner.ops_.finish(*this);
    }

    void on_release() override {
        if (!finished) owner.ops_.schedule(*this);
    }

    void on_end() override {
        if (fin_flags) owner.send_fin(*peer, source_op, failure, *fin_flags);
    }

    Rendezvous& owner;
    std::uint64_t source_op = 0;  // the id of the peer's `Source`
    std::size_t remote_offset = 0;
    std::optional<RemoteMemory> remote;       // if it uses RMA
    std::shared_ptr<const std::byte> mapped;  // if it copies from a mapping; with neither it uses CTS
    std::size_t started = 0;                  // bytes
    std::optional<std::uint32_t> fin_flags;   // empty for a put or a get, which sends no FIN
    bool is_write = false;
    bool awaits_rts = false;
};

/// One RMA read or write, one copy from a mapping, or one CTS and its data.
class Rendezvous::Chunk final : public Op {
public:
    Chunk(Rendezvous& owner, std::size_t size) noexcept : missing(size), owner_(owner) {}

    [[nodiscard]] Holder holder() const noexcept override {
        return is_posted && !peer->path.rma.cancellable ? Holder::provider : Holder::nobody;
    }

    void on_release() override {
        if (!std::exchange(is_posted, false)) return;
        owner_.transport_.cancel(peer->index, rma);
        owner_.ops_.schedule(*this);
    }

    void resume() override {
        const Status status = copy ? copy->status() : Status();
        status.pending() ? owner_.ops_.retry(*this) : owner_.ops_.finish(*this, status);
    }

    void end_after_copy_from(const std::byte* from) {
        const Bytes source(from, buffer.size);
        if (Extent::of(source).overlaps(Extent::of(buffer.bytes()))) {  // within a region of this worker's
            fail(owner_.ops_.devices().copy(buffer.data, source));
        } else {
            copy = owner_.ops_.devices().driver().start_copy(buffer.data, source);
        }
        owner_.ops_.retry(*this);
    }

    void on_end() override {
        auto& transfers = peer->state<PeerTransfers>();
        --transfers.chunks;
        if (!must_retry) ++transfers.chunks_ended;
        --owner_.chunks_;
        if (!transfers.queue.empty()) owner_.ops_.schedule(transfers.queue.front());
    }

    /// Some providers lose the frames behind an RMA that fails, so the connection cannot be trusted after one.
    void end_rma(const Status& status) {
        if (status.code() == Code::cancelled && peer->path.rma.cancellable) {
            fail(on_refusal(withdrawn_by(*peer)));
        } else if (status.failed()) {
            owner_.peers_.fail(*peer, status.message());
            fail(peer->failure);
        }
        owner_.ops_.finish(*this);
    }

    struct Rma final : TransportRequest {
        explicit Rma(Chunk& of) noexcept : chunk(of) {}
        void on_end(const Status& status) override { chunk.end_rma(status); }
        Chunk& chunk;
    };

    Rma rma{*this};
    std::unique_ptr<Staging::Buffer> staging;  // takes the data records, if the buffer is on a device
    std::unique_ptr<DeviceCopy> copy;
    std::size_t missing;       // bytes of data records
    bool is_posted = false;    // to the provider
    bool must_retry = false;   // the provider had no room for it
    bool awaits_data = false;  // its CTS has been sent

private:
    Rendezvous& owner_;
};

void Rendezvous::receive(Op& parent, PeerState& peer, const Rts& rts, const TypedBuffer& into,
                         std::uint32_t fin_flags) {
    Transfer& transfer = start_transfer(parent, peer, 0, into);
    transfer.fin_flags = fin_flags;
    route(transfer, rts, nullptr);
}

void Rendezvous::get(Op& parent, const Rts& remote, std::size_t offset, const TypedBuffer& into) {
    route(start_transfer(parent, *parent.peer, offset, into), remote, nullptr);
}

bool Rendezvous::put(Op& parent, const Rts& remote, std::size_t offset, const TypedBuffer& from) {
    auto rma = prepare_rma(parent, *parent.peer, Use::put, remote, from);
    if (!rma) return false;
    Transfer& transfer = start_transfer(parent, *parent.peer, offset, from);
    transfer.is_write = true;
    enqueue(transfer, remote, std::move(rma));
    return true;
}

// FIN is counted, since it can run a callback at a sender that was idle.
void Rendezvous::send_fin(PeerState& peer, std::uint64_t source, const Status& status, std::uint32_t fin_flags) {
    constexpr std::size_t longest_reason = 256;  // fits the smallest frame
    const std::string_view reason = status.failed() ? status.message().substr(0, longest_reason) : "";
    control_.post(peer, wire::rendezvous::fin, wire::rendezvous::Fin{source, static_cast<std::uint64_t>(status.code())},
                  fin_flags | wire::ControlFlags::counted, std::as_bytes(std::span(reason)));
}

std::optional<std::unique_ptr<Registration>> Rendezvous::prepare_rma(const Op& parent, PeerState& peer, Use use,
                                                                     const Rts& remote, const TypedBuffer& local) {
    if (!remote.has_address() || local.size == 0 || !local.has_memory() || peer.failed() ||
        select_protocol(peer.path, {use, local.size, local.kind, parent.has_deadline()}) != Protocol::rma) {
        return std::nullopt;
    }
    if (local.registration() != nullptr) return nullptr;
    return try_register(local, use == Use::put ? Access::local_source : Access::local, &peer);
}

Rendezvous::Transfer& Rendezvous::start_transfer(Op& parent, PeerState& peer, std::size_t offset,
                                                 const TypedBuffer& local) {
    auto& transfer =
        ops_.start<Transfer>({.peer = &peer, .parent = &parent, .scope = Scope::quiesce, .buffer = local}, *this);
    transfer.remote_offset = offset;
    return transfer;
}

// Chooses how a transfer reads. `allocation` is null for the first RTS.
void Rendezvous::route(Transfer& transfer, const Rts& remote, const wire::rendezvous::Exported* allocation) {
    PeerState& peer = *transfer.peer;
    const TypedBuffer& into = transfer.buffer;
    transfer.source_op = remote.source_op;
    // These two mean something only for `Rts::on_device`.
    const auto [id, offset] = std::pair(remote.keys[0], remote.keys[1] + transfer.remote_offset);
    const bool may_map =
        remote.address == Rts::on_device && id != 0 && into.is_on_device() &&
        select_protocol(peer.path, {Use::rendezvous, into.size, into.kind, transfer.has_deadline()}) == Protocol::ipc;
    std::optional<DeviceCache::Mapping> mapping;
    if (may_map) {
        mapping = allocation != nullptr ? device_cache_.map(peer.index, id, *allocation, into.data)
                                        : device_cache_.find_mapping(peer.index, id);
    }
    if ((remote.address == Rts::not_ready || (may_map && !mapping)) && transfer.has_chunks_to_start()) {
        transfer.awaits_rts = true;
        control_.post(peer, wire::rendezvous::rts_request, wire::rendezvous::RtsRequest{remote.source_op, transfer.id});
        return;
    }
    if (mapping && mapping->memory && fits(offset, into.size, mapping->size))
        transfer.mapped = {mapping->memory, mapping->memory.get() + offset};
    // The sender applied the thresholds of a rendezvous when it chose whether to give an address.
    enqueue(transfer, remote, prepare_rma(transfer, peer, Use::get, remote, into));
}

void Rendezvous::enqueue(Transfer& transfer, const Rts& remote, std::optional<std::unique_ptr<Registration>> rma) {
    if (rma) {
        transfer.registration = std::move(*rma);
        transfer.remote = {remote.address + transfer.remote_offset, remote.keys};
    }
    transfer.peer->state<PeerTransfers>().queue.push_back(transfer);
    ops_.schedule(transfer);
}

// A transfer that is aborted does not wait for its reply.
bool Rendezvous::on_rts_reply(PeerState& peer, const wire::rendezvous::RtsReply& reply) {
    auto* const transfer = ops_.find<Transfer>(reply.transfer, peer);
    if (transfer == nullptr) return true;
    if (!std::exchange(transfer->awaits_rts, false) || reply.rts.address == Rts::not_ready) return false;
    route(*transfer, reply.rts, &reply.allocation);
    return true;
}

void Rendezvous::start_chunks(PeerState& peer) {
    LinkedList<Transfer>& queue = peer.state<PeerTransfers>().queue;
    while (!queue.empty()) {
        Transfer& transfer = queue.front();
        transfer.fail(peer.failure);
        if (!transfer.buffer.has_memory()) transfer.fail(region_destroyed());
        if (transfer.has_chunks_to_start() && !start_chunk(transfer)) return;
        transfer.has_chunks_to_start() ? queue.push_back(transfer) : transfer.finish_starting();
    }
}

// Over tcp, two long reads in opposite directions hardly overlap, so a lone exchange begins with short chunks. For data
// that flows one way, or in several transfers, those can halve the bandwidth.
std::size_t Rendezvous::rma_chunk_size(PeerState& peer, std::size_t offset) const noexcept {
    const auto& transfers = peer.state<PeerTransfers>();
    const bool is_alone =
        &transfers.queue.front() == &transfers.queue.back() && chunks_ == (offset != 0 ? transfers.chunks : 0);
    const bool is_short = peer.path.rma.is_emulated && is_alone && offset < largest_rma_chunk &&
                          ops_.find<Source>(transfers.last_exposed) != nullptr;
    return std::min(is_short ? tcp_exchange_chunk : largest_rma_chunk, peer.path.rma.limit);
}

// False if the chunk must wait. The queue is then resumed when another chunk ends, or by a retry.
bool Rendezvous::start_chunk(Transfer& transfer) {
    PeerState& peer = *transfer.peer;
    const std::uint32_t in_flight = peer.state<PeerTransfers>().chunks;
    const std::size_t offset = transfer.started;
    const std::size_t size =
        std::min(transfer.buffer.size - offset, transfer.remote ? rma_chunk_size(peer, offset) : largest_rma_chunk);
    if (in_flight != 0 && !under_share(in_flight, chunks_, most_chunks)) return false;
    if (in_flight >= wire::rendezvous::max_chunks && (!transfer.remote || size > small_rma_chunk)) return false;
    if (!transfer.remote && !transfer.mapped) return start_cts_chunk(transfer);

    Chunk& chunk = add_chunk(transfer, size);
    if (transfer.mapped) {
        transfer.started += size;
        chunk.end_after_copy_from(transfer.mapped.get() + offset);
        return true;
    }
    const TypedBuffer& local = chunk.buffer;
    const RemoteMemory remote{transfer.remote->address + offset, transfer.remote->keys};
    const Registration* const registration = transfer.registration ? transfer.registration.get() : local.registration();
    const Status status = transfer.is_write
                              ? transport_.write(peer.index, remote, local.bytes(), registration, chunk.rma)
                              : transport_.read(peer.index, remote, local.bytes(), registration, chunk.rma);
    if (status.retry()) {
        ++statistics_.retries;
        chunk.must_retry = true;
        ops_.discard(chunk);
        ops_.retry(transfer);
        return false;
    }
    ++(transfer.is_write ? statistics_.writes : statistics_.reads);
    transfer.started += size;
    chunk.is_posted = status.pending();
    if (!status.pending()) chunk.end_rma(status);
    return true;
}

bool Rendezvous::start_cts_chunk(Transfer& transfer) {
    PeerState& peer = *transfer.peer;
    const Path& path = peer.path;
    const std::size_t rest = transfer.buffer.size - transfer.started;
    // Whole frames fall just short of a power of two, and such a remainder is not worth a CTS of its own.
    std::size_t most = frames_in_chunk * path.eager_limit();
    if (rest < most + most / 2) most = rest;
    std::unique_ptr<Staging::Buffer> staging;
    if (transfer.buffer.is_on_device()) {
        staging = ops_.devices().take_staging(transfer.buffer.data, Staging::to_device,
                                              peer.state<PeerTransfers>().staging[Staging::to_device]);
        if (!staging) return false;
        most = path.in_whole_records(staging->bytes.size());
    }
    Chunk& chunk = add_chunk(transfer, std::min(rest, most));
    chunk.staging = std::move(staging);
    chunk.awaits_data = true;
    control_.post(peer, wire::rendezvous::cts,
                  wire::rendezvous::Cts{transfer.source_op, chunk.id, transfer.remote_offset + transfer.started,
                                        chunk.buffer.size});
    transfer.started += chunk.buffer.size;
    return true;
}

Rendezvous::Chunk& Rendezvous::add_chunk(Transfer& transfer, std::size_t size) {
    ++transfer.peer->state<PeerTransfers>().chunks;
    ++chunks_;
    return ops_.start<Chunk>(
        {.peer = transfer.peer, .parent = &transfer, .buffer = transfer.buffer.slice(transfer.started, size)}, *this,
        size);
}

bool Rendezvous::on_data(PeerState& peer, const wire::rendezvous::DataHeader& header, Bytes data, bool lost) {
    auto* const chunk = ops_.find<Chunk>(header.chunk, peer);
    if (chunk == nullptr || !chunk->awaits_data || data.size() > chunk->missing ||
        !fits(header.offset, data.size(), chunk->buffer.size)) {
        return false;
    }
    if (lost) {
        chunk->fail(chunk->on_refusal(withdrawn_by(peer)));
    } else if (chunk->buffer.has_memory()) {
        copy_at(chunk->staging ? TypedBuffer::to_write(chunk->staging->bytes) : chunk->buffer, header.offset, data);
    } else if (!chunk->failed()) {
        chunk->fail(region_destroyed());
    }
    chunk->missing -= data.size();
    if (chunk->missing != 0) return true;
    chunk->awaits_data = false;
    chunk->staging && !chunk->failed() ? chunk->end_after_copy_from(chunk->staging->bytes.data()) : ops_.finish(*chunk);
    return true;
}

std::uint64_t Rendezvous::chunks_ended(PeerState& peer) {
    return peer.state<PeerTransfers>().chunks_ended;
}

void Rendezvous::explain(Explanation& explanation) {
    ops_.for_each<Transfer>([&](const Transfer& transfer) {
        if (!transfer.awaits_rts) return;
        explanation.wait_on(*transfer.peer, "data of ", name_of(transfer.peer->id), " is not ready on its GPU");
    });
    peers_.for_each_used([&](const PeerState& peer) {
        const auto* const transfers = peer.find_state<PeerTransfers>();
        if (transfers == nullptr || (transfers->chunks == 0 && transfers->queue.empty())) return;
        if (peer.failed()) {
            explanation.note("the provider still holds a transfer with ", name_of(peer.id), ", which has failed");
        } else {
            explanation.wait_on(peer, "large data is on its way to or from ", name_of(peer.id));
        }
    });
}

}  // namespace weft::detail
