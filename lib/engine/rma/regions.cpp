#include "engine/rma/regions.hpp"

#include "engine/rma/atomics.hpp"

#include <tuple>
#include <utility>

namespace weft::detail {

/// One peer's attachment to a region, as the owner sees it. It is the source from which that peer's gets read.
class Regions::Grant final : public Source {
public:
    explicit Grant(std::uint64_t peer_attachment) noexcept : attachment(peer_attachment) {}

    [[nodiscard]] const RegionState& region() const noexcept { return *buffer.region; }
    [[nodiscard]] TypedBuffer memory() const noexcept { return TypedBuffer::to_write(region().memory, buffer.region); }
    [[nodiscard]] bool may(Rights wanted) const noexcept { return allows(region().descriptor.rights(), wanted); }

    [[nodiscard]] bool ends_with_fin() const noexcept override { return false; }
    [[nodiscard]] bool can_abort(Code /*why*/) const noexcept override { return false; }

    void explain(Explanation& explanation) const override {
        if (!region().closing) return;
        explanation.wait_on(*peer, "a region that is closing is still in use by ", name_of(peer->id));
    }

    std::uint64_t attachment;
};

class Regions::IncomingPut final : public Op {
public:
    [[nodiscard]] std::string describe() const override { return concat("a put from ", name_of(peer->id)); }
};

/// Ends when no operation and no peer uses the region any more.
class Regions::Close final : public Op {
public:
    Close(Regions& owner, RegionState& region) noexcept : owner_(owner), region_(&region) {}

    [[nodiscard]] bool can_abort(Code /*why*/) const noexcept override { return false; }
    void resume() override { owner_.ops_.finish(*this); }

    // If the worker is shut down first, the region is closed all the same, by `close_all`.
    void on_end() override {
        region_->on_use_ended = nullptr;
        if (!failed()) owner_.end(*region_);
        failure = {};
    }

private:
    Regions& owner_;
    RegionState* region_;
};

std::shared_ptr<RegionState> Regions::open(std::span<std::byte> memory, Rights rights) {
    peers_.check_open(Origin::handler).throw_if_failed();
    if (rights > Rights::read_write) fail(Code::invalid_argument, "there are no rights ", static_cast<int>(rights));

    auto region = std::make_shared<RegionState>();
    region->memory = memory;
    region->owner = &ops_;
    // It is always registered for remote reads, since that is how a send from the region is fetched.
    if (transport_.info().rma && !memory.empty()) {
        const bool is_written = allows(rights, Rights::write) && transport_.deregistering_stops_rma();
        const Access access = is_written ? Access::writable_region : Access::readable_region;
        region->registration = rendezvous_.try_register(memory, access).value_or(nullptr);
    }
    Descriptor& descriptor = region->descriptor;
    std::tie(descriptor.job_, descriptor.owner_) = peers_.global_id();
    descriptor.size_ = memory.size();
    descriptor.rights_ = static_cast<std::uint32_t>(rights);
    descriptor.misalignment_ = reinterpret_cast<std::uintptr_t>(memory.data()) % sizeof(std::uint64_t);
    while (descriptor.secret_ == 0 || regions_.contains(descriptor.secret_)) descriptor.secret_ = secrets_.next();
    regions_[descriptor.secret_].region = region;
    return region;
}

std::shared_ptr<RegionState> Regions::allocate(std::size_t size, Rights rights) {
    peers_.check_open(Origin::handler).throw_if_failed();
    Allocation allocation = size != 0 ? transport_.allocate(size) : Allocation();
    std::shared_ptr<RegionState> region = open({allocation.memory.get(), size}, rights);
    region->allocation = std::move(allocation);
    return region;
}

std::shared_ptr<std::byte> Regions::map(const PeerState& owner, const Descriptor& descriptor,
                                        const MemoryHandle& handle) {
    if (owner.index != peers_.self()) {
        return handle != MemoryHandle()
                   ? transport_.map(owner.index, handle, descriptor.size(), allows(descriptor.rights(), Rights::write))
                   : nullptr;
    }
    const auto found = regions_.find(descriptor.secret_);
    return found != regions_.end() ? found->second.region->allocation.memory : nullptr;
}

Status Regions::close(RegionState& region, const Completion& completion) {
    if (region.closing) return failure(Code::bad_region, "the region is already closing or closed");
    if (Status status = Notifier::check(completion); !status.done()) return status;
    region.closing = true;
    if (region.uses == 0) {
        end(region);
        ops_.complete_at_once(completion);
        return {};
    }
    Op& close = ops_.start<Close>({.completion = &completion}, *this, region);
    region.on_use_ended = [this, &region, &close] {
        if (region.uses == 0) ops_.schedule(close);
        deregister_if_dropped(region);
    };
    for (const Op& op : regions_.at(region.descriptor.secret_).grants) {
        const Grant& grant = *ops_.find<Grant>(op.id);
        control_.post(*grant.peer, wire::rma::revoke, wire::rma::Revoke{grant.attachment}, wire::ControlFlags::counted);
    }
    control_.push();
    return Code::pending;
}

void Regions::abort_own(RegionState& region, Scope most) {
    ops_.for_each<Op>([&](Op& op) {
        if (op.buffer.region == &region && op.scope() <= most) ops_.abort(op, Code::cancelled);
    });
}

bool Regions::leave_to_ranks(RegionState& region) {
    abort_own(region, Scope::none);
    bool ends_by_itself = true;
    ops_.for_each<Op>([&](const Op& op) {
        if (op.buffer.region != &region || op.peer == nullptr) return;
        ends_by_itself = ends_by_itself && !op.peer->is_dynamic() && op.scope() != Scope::disconnect;
    });
    return ends_by_itself;
}

void Regions::drop(RegionState& region) {
    abort_own(region, Scope::none);  // cancelling a receive that has not matched loses nothing
    if (region.uses == 0) return;
    const std::size_t peers = count_grants(region);
    errors_.report(failure(Code::bad_region, "a region of ", region.memory.size(),
                           " bytes was destroyed while it was in use, by ", peers, " peers and ", region.uses - peers,
                           " operations here. Close it first."));
    // A peer's RMA may now fail or cost its connection, which is better than its writing to freed memory.
    region.dropped = true;
    for (Op& grant : regions_.at(region.descriptor.secret_).grants) grant.registration.reset();
    abort_own(region, Scope::flush);
    deregister_if_dropped(region);
}

// The provider may need the registration for as long as any operation of this worker's uses the region.
void Regions::deregister_if_dropped(RegionState& region) const {
    if (region.dropped && region.uses == count_grants(region)) region.registration.reset();
}

std::size_t Regions::count_grants(const RegionState& region) const {
    std::size_t count = 0;
    for (const Op& grant : regions_.at(region.descriptor.secret_).grants)
        count += grant.buffer.region != nullptr ? 1 : 0;
    return count;
}

bool Regions::on_message(const Received& received) {
    PeerState& peer = received.peer;
    if (received.kind() == wire::rma::attach) {
        return received.decode<wire::rma::Attach>([&](const auto& request) {
            attach(peer, request);
            return true;
        });
    }
    auto* const grant = ops_.find_by_index<Grant>(wire::rma::Target::unpack(received.subject()).grant, peer);
    if (grant == nullptr) return false;
    switch (received.kind()) {
        case wire::rma::detach: ops_.finish(*grant); return true;
        case wire::rma::write:
            return received.decode_with_data<wire::rma::WriteHeader>([&](const auto& header, Bytes data) {
                const TypedBuffer memory = grant->memory();
                if (!grant->may(Rights::write) || !fits(header.offset, data.size(), memory.size)) return false;
                copy_at(memory, header.offset, data);
                return true;
            });
        case wire::rma::write_rts:
            return received.decode<wire::rma::WriteRts>([&](const auto& put) { return fetch_put(*grant, put); });
        case wire::rma::fence:
            return received.decode<wire::rma::Fence>([&](const auto& fence) {
                answer(*grant, fence.op);
                return true;
            });
        case wire::rma::atomics:
        case wire::rma::atomic: return apply_atomics(*grant, received);
        default: return false;
    }
}

void Regions::attach(PeerState& peer, const wire::rma::Attach& request) {
    wire::rma::Attached reply{.attachment = request.attachment, .memory = {}};
    const auto found = regions_.find(request.descriptor.secret_);
    RegionState* const region = found != regions_.end() ? found->second.region.get() : nullptr;
    if (region != nullptr && region->descriptor == request.descriptor && !region->closing) {
        auto& grant = ops_.start<Grant>({.peer = &peer, .buffer = TypedBuffer::to_write(region->memory, region)},
                                        request.attachment);
        found->second.grants.push_back(grant);
        reply.memory = rendezvous_.expose(grant, Use::rendezvous);
        if (peer.path.local) reply.handle = region->allocation.handle;
        if (!grant.may(Rights::read)) grant.buffer.size = 0;  // so that no CTS fits
        reply.grant = static_cast<std::uint32_t>(grant.id);
        if (reply.grant >= wire::rma::Target::max_grants) ops_.finish(grant);  // which the peer takes for a refusal
    }
    control_.post(peer, wire::rma::attached, reply);
}

// The operation keeps the region from closing for as long as the provider may write to it, even if the peer fails.
bool Regions::fetch_put(const Grant& grant, const wire::rma::WriteRts& put) {
    PeerState& peer = *grant.peer;
    const TypedBuffer memory = grant.memory();
    if (peer.is_dynamic() || !grant.may(Rights::write) || !fits(put.header.offset, put.rts.size, memory.size))
        return false;
    Op& fetch = ops_.start<IncomingPut>(
        {.peer = &peer, .scope = Scope::quiesce, .buffer = memory.slice(put.header.offset, put.rts.size)});
    rendezvous_.receive(fetch, peer, put.rts, fetch.buffer);
    ops_.finish(fetch);
    return true;
}

bool Regions::apply_atomics(const Grant& grant, const Received& received) {
    using wire::rma::Update;
    const RegionState& region = grant.region();
    const auto target = wire::rma::Target::unpack(received.subject());
    AtomicWord atomic{.op = static_cast<AtomicOp>(target.op), .word = static_cast<Word>(target.word)};
    if (!is_defined(atomic.op, atomic.word) || !grant.may(Rights::write)) return false;

    const std::size_t size = size_of(atomic.word);
    std::uint64_t previous = 0;
    const auto apply = [&](const Update& update) {
        if (!fits(update.offset, size, region.memory.size()) || !is_aligned(region.descriptor, update.offset, size)) {
            return false;
        }
        atomic.operand = update.operand;
        if (!region.dropped) previous = apply_atomic(region.memory.data() + update.offset, atomic);
        return true;
    };
    if (received.kind() == wire::rma::atomic) {
        return received.decode<wire::rma::Atomic>([&](const auto& one) {
            atomic.expected = one.expected;
            if (!apply(one.update)) return false;
            answer(grant, one.op, grant.may(Rights::read) ? previous : 0);
            return true;
        });
    }
    if (received.record.header.size != sizeof(Update)) return false;
    const Bytes updates = received.record.items;
    for (std::size_t at = 0; at < updates.size(); at += sizeof(Update)) {
        if (!apply(wire::load<Update>(&updates[at]))) return false;
    }
    return true;
}

void Regions::answer(const Grant& grant, std::uint64_t op, std::uint64_t previous) {
    if (op == 0) return;
    control_.post(*grant.peer, wire::rma::answer, wire::rma::Answer{op, previous, grant.region().dropped ? 1U : 0U});
}

void Regions::end(RegionState& region) {
    region.registration.reset();
    region.closed = true;
    const std::uint64_t secret = region.descriptor.secret_;  // erasing may destroy the region
    regions_.erase(secret);
}

std::uintptr_t Regions::address_of(const Descriptor& descriptor) const noexcept {
    const auto found = regions_.find(descriptor.secret_);
    return found != regions_.end() ? reinterpret_cast<std::uintptr_t>(found->second.region->memory.data()) : 0;
}

void Regions::close_all() {
    while (!regions_.empty()) end(*regions_.begin()->second.region);
}

}  // namespace weft::detail
