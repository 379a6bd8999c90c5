#include "transport/rails.hpp"

#include <weft/detail/cursor.hpp>

#include <algorithm>
#include <bitset>
#include <utility>

namespace weft::detail {
namespace {

struct RailRegistrations final : Registration {
    std::array<std::unique_ptr<Registration>, most_rails> rails;
};

const Registration* on_rail(const Registration* registration, std::size_t rail) noexcept {
    return registration != nullptr ? static_cast<const RailRegistrations*>(registration)->rails[rail].get() : nullptr;
}

}  // namespace

Rails::Rails(std::vector<std::unique_ptr<Transport>> rails, std::size_t peers, std::function<std::size_t()> nearest)
    : rails_(std::move(rails)), peers_(peers), nearest_(std::move(nearest)), info_(rails_[0]->info()) {
    for (const auto& rail : rails_) {
        const ProviderInfo& info = rail->info();
        if (rail != rails_[0]) info_.domain += ',' + info.domain;
        info_.cq_data = info_.cq_data && info.cq_data;
        info_.rma = info_.rma && info.rma;
        info_.wait_descriptor = info_.wait_descriptor && info.wait_descriptor;
        piece_size_ = std::min(piece_size_, info.rma_limit);
    }
    info_.rma_limit = info_.rma ? piece_size_ : 0;
}

TransportOptions Rails::share_of(TransportOptions whole, std::size_t rails) noexcept {
    if (rails == 1) return whole;
    whole.buffer_size = std::max(padded(whole.buffer_size / rails), 2 * whole.frame_limit);
    whole.confirm_writes = true;
    whole.opens_on_demand = false;
    if (whole.timestamps == Timestamps::on) whole.timestamps = Timestamps::host;  // each adapter has its own clock
    return whole;
}

std::size_t Rails::home() {
    if (!home_) home_ = nearest_();
    return *home_;
}

void Rails::fail_peer(PeerIndex peer) noexcept {
    for (std::size_t rail = 0; rail < (peer < peers_ ? rails_.size() : 1); ++rail) rails_[rail]->fail_peer(peer);
    const auto found = traffic_.find(peer);
    if (found == traffic_.end()) return;
    for (Transfer* each = found->second.queue.front(); each != nullptr; each = each->next) {
        each->failure = Code::cancelled;
    }
    to_advance_.add_once(found->second);
}

std::unique_ptr<Registration> Rails::register_memory(Bytes memory, Access access) {
    auto all = std::make_unique<RailRegistrations>();
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        all->rails[rail] = rails_[rail]->register_memory(memory, access);
        if (!all->rails[rail]) continue;
        all->remote.address = all->rails[rail]->remote.address;
        all->remote.keys[rail] = all->rails[rail]->remote.keys[0];
    }
    return all;
}

Status Rails::send(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) {
    const std::size_t rail = peer < peers_ ? home() : 0;
    OutgoingFrame departure = frame;
    departure.registration = on_rail(frame.registration, rail);
    return rails_[rail]->send(peer, departure, operation);
}

Status Rails::read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into, const Registration* registration,
                   TransportRequest& operation) {
    return start(peer, {.remote = from,
                        .size = into.size(),
                        .into = into.data(),
                        .registration = registration,
                        .operation = &operation});
}

Status Rails::write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                    TransportRequest& operation) {
    return start(peer, {.remote = to,
                        .size = from.size(),
                        .from = from.data(),
                        .registration = registration,
                        .operation = &operation});
}

Status Rails::start(PeerIndex peer, Transfer draft) {
    Traffic& traffic = traffic_.try_emplace(peer, Traffic{peer}).first->second;
    draft.traffic = &traffic;
    traffic.queue.push_back(transfers_.create(std::move(draft)));
    ++traffic.transfers;
    advance(traffic);
    return Code::pending;
}

void Rails::advance(Traffic& traffic) {
    while (!traffic.queue.empty()) {
        Transfer& transfer = *traffic.queue.front();
        while (transfer.started < transfer.size && !transfer.failure.failed()) {
            if (!start_piece(transfer)) return;
        }
        traffic.queue.pop_front().queued = false;
        if (transfer.pieces == 0) ended_.push_back(transfer);
    }
}

// If a rail answers `retry`, as one does while it connects, the piece goes to the next rail.
bool Rails::start_piece(Transfer& transfer) {
    Traffic& traffic = *transfer.traffic;
    const std::size_t size = std::min(piece_size_, transfer.size - transfer.started);
    for (std::bitset<most_rails> refused;;) {
        std::optional<std::size_t> best;
        for (std::size_t step = 0; step < rails_.size(); ++step) {
            const std::size_t rail = (home() + step) % rails_.size();
            if (!refused[rail] && (!best || traffic.pieces[rail] < traffic.pieces[*best])) best = rail;
        }
        // The limit is in bytes, so a rail may have more small pieces in flight than large ones.
        if (!best || traffic.pieces[*best] * size >= pieces_on_rail * largest_stripe) return false;
        if (start_piece_on(*best, transfer, size)) return true;
        refused.set(*best);
        to_advance_.add_once(traffic);
    }
}

bool Rails::start_piece_on(std::size_t rail, Transfer& transfer, std::size_t size) {
    Traffic& traffic = *transfer.traffic;
    Piece& piece = pieces_.create(*this, transfer, rail);
    const Status status = post(transfer, piece, size);
    if (status.retry()) {
        pieces_.destroy(piece);
        return false;
    }
    transfer.started += size;
    ++transfer.pieces;
    ++traffic.pieces[rail];
    if (!status.pending()) end(piece, status);
    return true;
}

Status Rails::post(const Transfer& transfer, Piece& piece, std::size_t size) {
    const std::size_t offset = transfer.started;
    const RemoteMemory remote{transfer.remote.address + offset, {transfer.remote.keys[piece.rail]}};
    const Registration* const registration = on_rail(transfer.registration, piece.rail);
    Transport& rail = *rails_[piece.rail];
    const PeerIndex peer = transfer.traffic->peer;
    return transfer.from != nullptr ? rail.write(peer, remote, {transfer.from + offset, size}, registration, piece)
                                    : rail.read(peer, remote, {transfer.into + offset, size}, registration, piece);
}

void Rails::end(Piece& piece, const Status& status) {
    Transfer& transfer = *piece.transfer;
    Traffic& traffic = *transfer.traffic;
    --traffic.pieces[piece.rail];
    pieces_.destroy(piece);
    if (status.failed() && !transfer.failure.failed()) transfer.failure = status;
    if (--transfer.pieces == 0 && !transfer.queued) ended_.push_back(transfer);
    if (!traffic.queue.empty()) to_advance_.add_once(traffic);
}

std::size_t Rails::poll(TransportEvents& listener) {
    std::size_t events = 0;
    for (const auto& rail : rails_) {
        polled_ = rail.get();
        events += rail->poll(listener);
    }
    to_advance_.drain([&](Traffic& traffic) {
        advance(traffic);
        if (traffic.transfers == 0) traffic_.erase(traffic_.find(traffic.peer));
    });
    return events + report_ends();
}

std::size_t Rails::report_ends() {
    std::size_t count = 0;
    ended_.drain([&](Transfer& transfer) {
        TransportRequest& operation = *transfer.operation;
        const Status status = transfer.failure;
        Traffic& traffic = *transfer.traffic;
        transfers_.destroy(transfer);
        if (--traffic.transfers == 0 && !to_advance_.contains(traffic)) traffic_.erase(traffic_.find(traffic.peer));
        operation.on_end(status);
        ++count;
    });
    return count;
}

WaitSet Rails::wait_set() const noexcept {
    WaitSet set = rails_[0]->wait_set();
    for (const auto& rail : std::span(rails_).subspan(1)) set.add(rail->wait_set());
    if (!to_advance_.empty()) set.complete = false;  // no event tells when a rail can take a retry
    return set;
}

bool Rails::arm() {
    return ended_.empty() && std::ranges::all_of(rails_, [](const auto& rail) { return rail->arm(); });
}

std::uint64_t Rails::buffers_cycled() const noexcept {
    std::uint64_t cycled = 0;
    for (const auto& rail : rails_) cycled += rail->buffers_cycled();
    return cycled;
}

void Rails::shut_down() noexcept {
    for (const auto& rail : rails_) rail->shut_down();
}

}  // namespace weft::detail
