// The sender's side of the rendezvous.

#include "engine/rendezvous/rendezvous.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::detail {

using wire::rendezvous::Cts;
using wire::rendezvous::DataHeader;
using wire::rendezvous::RtsRequest;

Op::Holder Source::holder() const noexcept {
    return is_exposed_ && (!peer->path.rma.cancellable || buffer.kind == MemoryKind::device) ? Holder::peer
                                                                                             : Holder::nobody;
}

void Source::keep_copy_of(Parts data) {
    copy_.reserve(total_size(data));
    for (const Bytes part : data) copy_.insert(copy_.end(), part.begin(), part.end());
    buffer = TypedBuffer::to_read(copy_);
}

void Source::gather_from(Parts data) {
    buffer.size = 0;
    for (const Bytes part : data) {
        if (!part.empty()) parts_.push_back({buffer.size, part});
        buffer.size += part.size();
    }
}

Bytes Source::piece_at(std::size_t offset, std::size_t size) const noexcept {
    if (parts_.empty()) return buffer.bytes().subspan(offset, size);
    const Part& part = *(std::ranges::upper_bound(parts_, offset, {}, &Part::offset) - 1);
    const Bytes rest = part.bytes.subspan(offset - part.offset);
    return rest.first(std::min(rest.size(), size));
}

/// Answers one CTS with data records, as fast as send frames become free. Data on a device passes through a staging
/// buffer, which the device fills while the streams for other CTS are sending.
class Rendezvous::DataStream final : public Op {
public:
    DataStream(Rendezvous& owner, const Cts& cts) noexcept : owner_(owner), cts_(cts) {}

    void explain(Explanation& /*explanation*/) const override {}
    void on_end() override { --peer->state<PeerTransfers>().streams; }

    void resume() override {
        auto* const source = owner_.ops_.find<Source>(cts_.source_op);
        if (source == nullptr) sent_ = cts_.size;
        for (std::size_t end = sent_; sent_ == end && sent_ < cts_.size;) {
            end = stage(*source);
            if (end == sent_) break;
            sent_ = send(*source, end);
        }
        if (sent_ == cts_.size && source != nullptr) --source->streams_;
        sent_ < cts_.size ? owner_.ops_.retry(*this) : owner_.ops_.finish(*this);
    }

private:
    /// Returns how far the data can be sent now.
    std::size_t stage(Source& source) {
        if (copy_) {
            const Status status = copy_->status();
            if (status.pending()) return sent_;
            copy_.reset();
            if (status.failed()) owner_.lose(source, status);
        }
        if (!source.buffer.is_on_device()) return cts_.size;
        if (sent_ < staged_end_) return staged_end_;

        Devices& devices = owner_.ops_.devices();
        Bytes piece = source.piece_at(cts_.offset + sent_, cts_.size - sent_);
        staging_.reset();
        staging_ = devices.take_staging(piece.data(), Staging::to_host,
                                        peer->state<PeerTransfers>().staging[Staging::to_host]);
        if (!staging_) return sent_;
        piece = piece.first(std::min(piece.size(), peer->path.in_whole_records(staging_->bytes.size())));
        staged_begin_ = sent_;
        staged_end_ = sent_ + piece.size();
        if (!devices.holds(piece)) {  // a gather send may have parts of both kinds
            std::memcpy(staging_->bytes.data(), piece.data(), piece.size());
            return staged_end_;
        }
        copy_ = devices.driver().start_copy(staging_->bytes.data(), piece);
        return sent_;
    }

    void read(const Source& source, std::size_t offset, std::span<std::byte> into) const noexcept {
        if (!source.buffer.has_memory()) {
            std::memset(into.data(), 0, into.size());
        } else if (source.buffer.is_on_device()) {
            std::memcpy(into.data(), &staging_->bytes[offset - staged_begin_], into.size());
        } else {
            for (std::size_t done = 0; done < into.size();) {
                const Bytes piece = source.piece_at(cts_.offset + offset + done, into.size() - done);
                std::memcpy(&into[std::exchange(done, done + piece.size())], piece.data(), piece.size());
            }
        }
    }

    // The data of a buffer that has been taken back is sent as zeros, so that the receiver's chunk still ends.
    std::size_t send(const Source& source, std::size_t end) {
        const Path& path = peer->path;
        const Control::Stream stream{
            .kind = source.buffer.has_memory() ? wire::rendezvous::data : wire::rendezvous::data_lost,
            .header_size = sizeof(DataHeader),
            .fragment_size = path.fragment_size(cts_.size, path.eager_limit(), peer->link.bulk_frames != 0),
            .size = end};
        return owner_.control_.send_stream(*peer, stream, sent_,
                                           [&](std::byte* item, std::size_t offset, std::size_t size) {
                                               wire::store(item, DataHeader{cts_.chunk, offset});
                                               read(source, offset, {item + sizeof(DataHeader), size});
                                           });
    }

    Rendezvous& owner_;
    Cts cts_;
    std::size_t sent_ = 0;
    std::size_t staged_begin_ = 0;
    std::size_t staged_end_ = 0;
    std::unique_ptr<Staging::Buffer> staging_;
    std::unique_ptr<DeviceCopy> copy_;
};

/// Answers a request for an RTS, once the source is ready.
class Rendezvous::LateRts final : public Op {
public:
    LateRts(Rendezvous& owner, const RtsRequest& request) noexcept : owner_(owner), request_(request) {}

    void explain(Explanation& /*explanation*/) const override {}

    void resume() override {
        auto* const source = owner_.ops_.find<Source>(request_.source_op);
        if (source != nullptr && !source->is_ready_) {
            owner_.ops_.retry(*this);
            return;
        }
        if (source != nullptr) {
            wire::rendezvous::RtsReply reply{request_.transfer, owner_.expose(*source), {}};
            if (reply.rts.address == Rts::on_device && reply.rts.keys[0] != 0)
                reply.allocation = owner_.device_cache_.export_allocation(peer->index, source->buffer.data);
            owner_.control_.post(*peer, wire::rendezvous::rts_reply, reply);
        }
        owner_.ops_.finish(*this);
    }

private:
    Rendezvous& owner_;
    RtsRequest request_;
};

// The peer then gets zeros that are marked as lost.
void Rendezvous::lose(Source& source, const Status& cause) {
    ops_.devices().wait_for_copies();
    source.fail(cause);
    if (std::exchange(source.buffer.kind, MemoryKind::none) != MemoryKind::none) source.on_abort(cause);
}

void Rendezvous::hold(Source& source, DeviceEvent event, OpSpec spec, std::optional<Blocks> blocks) {
    if (blocks) spec.buffer = TypedBuffer::to_read({}, blocks->region);  // to keep that open
    source.is_ready_ = false;
    ops_.start_after(event, spec, [this, id = source.id, blocks](Status status) {
        auto* const held = ops_.find<Source>(id);
        if (held == nullptr) return status;
        held->is_ready_ = true;
        if (status.done() && blocks && held->buffer.has_memory())
            status = ops_.devices().pack(blocks->layout, blocks->memory, held->buffer.bytes());
        if (status.failed()) lose(*held, status);
        return status;
    });
}

Rts Rendezvous::expose(Source& source) {
    const TypedBuffer& buffer = source.buffer;
    Rts rts{source.id, buffer.size};
    if (buffer.size == 0) return rts;
    if (!source.is_ready_) {
        source.owes_second_rts_ = true;
        rts.address = Rts::not_ready;
        return rts;
    }
    if (buffer.is_on_device()) rts.address = Rts::on_device;
    if (!source.parts_.empty()) return rts;
    const Protocol protocol =
        select_protocol(source.peer->path, {Use::rendezvous, buffer.size, buffer.kind, source.has_deadline()});
    if (protocol == Protocol::rma) return expose_by_rma(source, rts);
    if (protocol != Protocol::ipc || !buffer.has_memory()) return rts;
    if (const auto allocation = ops_.devices().find(buffer.data); allocation && allocation->is_plain) {
        source.is_exposed_ = true;
        rts.keys = {allocation->id, static_cast<std::uint64_t>(buffer.data - allocation->whole.data())};
    }
    return rts;
}

Rts Rendezvous::expose_by_rma(Source& source, Rts rts) {
    const PeerState& peer = *source.peer;
    const TypedBuffer& buffer = source.buffer;
    RemoteMemory remote;
    // A region's registration is the provider's, and a local peer cannot use it.
    if (buffer.region != nullptr && !peer.path.local) {
        if (buffer.registration() == nullptr) return rts;  // the provider has refused the region already
        remote = buffer.registration()->remote;
        remote.address += static_cast<std::uint64_t>(buffer.data - buffer.region->memory.data());
    } else {
        source.registration = try_register(buffer, Access::remote_read, &peer).value_or(nullptr);
        if (!source.registration) return rts;
        remote = source.registration->remote;
    }
    source.is_exposed_ = true;
    if (source.ends_with_fin()) source.peer->state<PeerTransfers>().last_exposed = source.id;
    rts.address = remote.address;
    rts.keys = remote.keys;
    return rts;
}

std::optional<std::unique_ptr<Registration>> Rendezvous::try_register(const TypedBuffer& buffer, Access access,
                                                                      const PeerState* for_peer, LogLevel level) {
    const Bytes memory = buffer.bytes();
    try {
        if (buffer.kind == MemoryKind::device) {
            auto registration = device_cache_.register_memory(
                memory, access, for_peer != nullptr ? std::optional(for_peer->index) : std::nullopt);
            return registration ? std::optional(std::move(registration)) : std::nullopt;
        }
        return for_peer != nullptr ? transport_.register_for(for_peer->index, memory, access)
                                   : transport_.register_memory(memory, access);
    } catch (const Error& error) {
        if (level == LogLevel::info) {
            log_.info(error.what(), " Such data is copied instead.");
        } else if (!std::exchange(has_warned_, true)) {
            log_.warn(error.what(), " Such data is copied instead.");
        }
        return std::nullopt;
    }
}

bool Rendezvous::on_control(const Received& received) {
    PeerState& peer = received.peer;
    switch (received.kind()) {
        case wire::rendezvous::cts: return received.decode<Cts>([&](const Cts& cts) { return on_cts(peer, cts); });
        case wire::rendezvous::data:
        case wire::rendezvous::data_lost:
            return received.decode_with_data<DataHeader>([&](const DataHeader& header, Bytes data) {
                return on_data(peer, header, data, received.kind() == wire::rendezvous::data_lost);
            });
        case wire::rendezvous::fin:
            return received.decode_with_data<wire::rendezvous::Fin>(
                [&](const auto& fin, Bytes reason) { return on_fin(peer, fin, reason); });
        case wire::rendezvous::rts_request:
            return received.decode<RtsRequest>([&](const auto& request) { return on_rts_request(peer, request); });
        case wire::rendezvous::rts_reply:
            return received.decode<wire::rendezvous::RtsReply>(
                [&](const auto& reply) { return on_rts_reply(peer, reply); });
        case wire::rendezvous::unmap:
            return received.decode<wire::rendezvous::Unmap>([&](const auto& unmap) {
                device_cache_.unmap(peer.index, unmap.allocation);
                return true;
            });
        default: return false;
    }
}

void Rendezvous::on_tick() {
    device_cache_.age_registrations();
    device_cache_.take_stale_exports([&](PeerIndex peer, std::uint64_t id) {
        control_.post(peers_.at(peer), wire::rendezvous::unmap, wire::rendezvous::Unmap{id});
    });
}

// The receiver's FIN may have overtaken its request. Only a peer that may map the source can ask more than once.
bool Rendezvous::on_rts_request(PeerState& peer, const RtsRequest& request) {
    auto* const source = ops_.find<Source>(request.source_op, peer);
    if (source == nullptr) return true;
    const bool may_map = source->is_exposed_ && peer.path.rma.maps_devices && source->buffer.kind != MemoryKind::host;
    if (!std::exchange(source->owes_second_rts_, false) && !may_map) return false;
    ops_.schedule(ops_.start<LateRts>({.peer = &peer}, *this, request));
    return true;
}

bool Rendezvous::on_cts(PeerState& peer, const Cts& cts) {
    auto* const source = ops_.find<Source>(cts.source_op, peer);
    std::uint32_t& streams = peer.state<PeerTransfers>().streams;
    if (source == nullptr || !source->is_ready_ || !fits(cts.offset, cts.size, source->buffer.size) ||
        streams == wire::rendezvous::max_chunks) {
        return false;
    }
    ++streams;
    ++source->streams_;
    ops_.schedule(ops_.start<DataStream>({.peer = &peer}, *this, cts));
    return true;
}

bool Rendezvous::on_fin(PeerState& peer, const wire::rendezvous::Fin& fin, Bytes reason) {
    auto* const source = ops_.find<Source>(fin.source_op, peer);
    if (source == nullptr || !source->ends_with_fin()) return false;
    if (source->streams_ != 0) ops_.devices().wait_for_copies();  // only a faulty peer sends FIN so early
    if (fin.code == 0) {
        ops_.finish(*source);
        return true;
    }
    // Any other code would claim something about this worker, or about the connection.
    const auto code = static_cast<Code>(fin.code);
    const bool is_about_data = code == Code::unknown_handler || code == Code::wrong_size || code == Code::cancelled;
    ops_.finish(*source, source->on_refusal({is_about_data ? code : Code::rejected, printable(as_text(reason))}));
    return true;
}

}  // namespace weft::detail
