#include "engine/rma/regions.hpp"

#include "engine/rma/atomics.hpp"

#include <optional>
#include <tuple>
#include <utility>
#include <vector>

namespace weft::detail {
namespace {

TypedBuffer buffer_of(RegionState& region) noexcept {
    return {region.memory.data(), region.memory.size(), &region, region.kind};
}

Status access_failed(const Status& cause) {
    return failure(cause.code(), "a peer's access to a region has failed: ", cause.message());
}

bool can_read(const RegionState& region, std::uint64_t offset, std::uint64_t size) noexcept {
    return allows(region.descriptor.rights(), Rights::read) && fits(offset, size, region.memory.size());
}

bool fits_answer(const PeerState& peer, std::uint64_t size) noexcept {
    return size <= std::min(packed_put_limit, peer.path.eager_limit());
}

/// The kind of atomic that a record names, if the region takes it.
std::optional<AtomicWord> atomic_of(const Received& received, const RegionState& region) noexcept {
    const auto target = wire::rma::Target::unpack(received.subject());
    const AtomicWord atomic{.op = static_cast<AtomicOp>(target.op), .word = static_cast<Word>(target.word)};
    const bool is_taken = is_defined(atomic.op, atomic.word) && allows(region.descriptor.rights(), Rights::write) &&
                          !Regions::is_on_device(region.descriptor);
    return is_taken ? std::optional(atomic) : std::nullopt;
}

/// The previous value, or nothing if the offset is wrong.
[[gnu::always_inline]] inline std::optional<std::uint64_t> apply_update(const RegionState& region, AtomicWord atomic,
                                                                        const wire::rma::Update& update) noexcept {
    const std::size_t size = size_of(atomic.word);
    if (!fits(update.offset, size, region.memory.size()) ||
        !Regions::is_aligned(region.descriptor, update.offset, size))
        return std::nullopt;
    atomic.operand = update.operand;
    return region.dropped ? 0 : apply_atomic(region.memory.data() + update.offset, atomic);
}

bool apply_updates(const Received& received, const RegionState& region) noexcept {
    using wire::rma::Update;
    const std::optional<AtomicWord> atomic = atomic_of(received, region);
    if (!atomic || received.record.header.size != sizeof(Update)) return false;
    const Bytes updates = received.record.items;
    for (std::size_t at = 0; at < updates.size(); at += sizeof(Update)) {
        if (!apply_update(region, *atomic, wire::load<Update>(&updates[at]))) return false;
    }
    return true;
}

}  // namespace

/// One peer's attachment to a region, as the owner sees it. It is the source from which that peer's gets read.
class Regions::Grant final : public Source {
public:
    Grant(std::uint64_t peer_attachment, ErrorQueue& errors) noexcept : attachment(peer_attachment), errors_(errors) {}

    [[nodiscard]] const RegionState& region() const noexcept { return *buffer.region; }
    [[nodiscard]] TypedBuffer memory() const noexcept { return buffer_of(*buffer.region); }
    [[nodiscard]] bool may(Rights wanted) const noexcept { return allows(region().descriptor.rights(), wanted); }

    [[nodiscard]] bool ends_with_fin() const noexcept override { return false; }
    [[nodiscard]] bool can_abort(Code /*why*/) const noexcept override { return false; }
    void on_abort(const Status& of_device) override { errors_.report(access_failed(of_device)); }

    void explain(Explanation& explanation) const override {
        if (!region().closing) return;
        explanation.wait_on(*peer, "a region that is closing is still in use by ", name_of(peer->id));
    }

    std::uint64_t attachment;

private:
    ErrorQueue& errors_;
};

class Regions::IncomingPut final : public Op {
public:
    explicit IncomingPut(ErrorQueue& errors) noexcept : errors_(errors) {}

    [[nodiscard]] std::string describe() const override { return concat("a put from ", name_of(peer->id)); }
    void on_end() override {
        if (failure.code() == Code::transport_error) errors_.report(access_failed(failure));
    }

private:
    ErrorQueue& errors_;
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

std::shared_ptr<RegionState> Regions::open(std::span<std::byte> memory, Rights rights, Allocation allocation) {
    peers_.check_open(Origin::handler).throw_if_failed();
    if (rights > Rights::read_write) fail(Code::invalid_argument, "there are no rights ", static_cast<int>(rights));

    auto region = std::make_shared<RegionState>();
    region->memory = memory;
    region->owner = &ops_;
    const bool on_device = ops_.devices().holds(memory);
    const std::optional<DeviceAllocation> found = on_device ? ops_.devices().find(memory.data()) : std::nullopt;
    if (on_device) region->kind = MemoryKind::device;
    // It is always registered for remote reads, since that is how a send from the region is fetched.
    if (transport_.info().rma && !memory.empty() && (!on_device || transport_.reaches_device_memory())) {
        const bool is_written = allows(rights, Rights::write) && transport_.deregistering_stops_rma();
        const Access access = is_written ? Access::writable_region : Access::readable_region;
        // Some providers cannot register constants, and their owner should not be warned of that at every start.
        const LogLevel level = rights == Rights::read ? LogLevel::info : LogLevel::warn;
        region->registration = rendezvous_.try_register(buffer_of(*region), access, nullptr, level).value_or(nullptr);
    }
    RemoteKey key;
    key.address_ = reinterpret_cast<std::uintptr_t>(memory.data());
    key.size_ = memory.size() & (SIZE_MAX >> 4U);
    key.is_on_device_ = on_device && (!found || !found->is_managed) ? 1 : 0;
    key.rights_ = static_cast<unsigned>(rights) & 3U;
    key.is_allocated_ = allocation.memory ? 1 : 0;
    while (key.secret_ == 0 || regions_.contains(key.secret_)) key.secret_ = secrets_.next();
    region->descriptor = descriptor_of(peers_.global_id(), key);
    region->allocation = std::move(allocation);
    regions_[key.secret_].region = region;
    return region;
}

Descriptor Regions::descriptor_of(const GlobalId& owner, const RemoteKey& key) noexcept {
    Descriptor descriptor;
    std::tie(descriptor.job_, descriptor.owner_) = owner;
    descriptor.key_ = key;
    return descriptor;
}

std::shared_ptr<RegionState> Regions::allocate(std::size_t size, Rights rights) {
    peers_.check_open(Origin::handler).throw_if_failed();
    Allocation allocation = size != 0 ? transport_.allocate(size) : Allocation();
    const std::span memory(allocation.memory.get(), size);
    return open(memory, rights, std::move(allocation));
}

std::shared_ptr<std::byte> Regions::map(const PeerState& owner, const Descriptor& descriptor,
                                        const MemoryHandle& handle) {
    if (owner.index != peers_.self()) {
        return handle != MemoryHandle()
                   ? transport_.map(owner.index, handle, descriptor.size(), allows(descriptor.rights(), Rights::write))
                   : nullptr;
    }
    const auto found = regions_.find(secret_of(descriptor));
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
    for (const Op& op : regions_.at(secret_of(region.descriptor)).grants) {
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
    ops_.devices().wait_for_copies();
    for (Op& grant : regions_.at(secret_of(region.descriptor)).grants) grant.registration.reset();
    abort_own(region, Scope::flush);
    deregister_if_dropped(region);
}

// The provider may need the registration for as long as any operation of this worker's uses the region.
void Regions::deregister_if_dropped(RegionState& region) const {
    if (region.dropped && region.uses == count_grants(region)) region.registration.reset();
}

std::size_t Regions::count_grants(const RegionState& region) const {
    std::size_t count = 0;
    for (const Op& grant : regions_.at(secret_of(region.descriptor)).grants)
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
    if (received.kind() <= wire::rma::first_atomic) {
        return received.decode_with_data<wire::rma::FirstUse>(
            [&](const auto& use, Bytes data) { return on_first_use(received, use, data); });
    }
    auto* const grant = ops_.find_by_index<Grant>(wire::rma::Target::unpack(received.subject()).grant, peer);
    if (grant == nullptr) return false;
    RegionState& region = *grant->buffer.region;
    if (region.is_polled) ++polled_accesses_;
    switch (received.kind()) {
        case wire::rma::detach: ops_.finish(*grant); return true;
        case wire::rma::read:
            return received.decode<wire::rma::Read>([&](const auto& get) { return read(peer, region, get); });
        case wire::rma::write:
            return received.decode_with_data<wire::rma::WriteHeader>(
                [&](const auto& header, Bytes data) { return write(region, header.offset, data); });
        case wire::rma::write_rts:
            return received.decode<wire::rma::WriteRts>([&](const auto& put) { return fetch_put(*grant, put); });
        case wire::rma::fence:
            return received.decode<wire::rma::Fence>([&](const auto& fence) {
                answer(peer, region, fence.op);
                return true;
            });
        case wire::rma::batch:
            return received.decode_with_data<wire::rma::Batch>(
                [&](const auto& batch, Bytes updates) { return serve_batch(received, region, batch, updates); });
        case wire::rma::atomics: return apply_updates(received, region);
        case wire::rma::atomic:
            return received.decode<wire::rma::Atomic>(
                [&](const auto& one) { return apply_one(received, region, one); });
        default: return false;
    }
}

Regions::Entry* Regions::find_open(const Descriptor& descriptor) noexcept {
    const auto found = regions_.find(secret_of(descriptor));
    if (found == regions_.end()) return nullptr;
    const RegionState& region = *found->second.region;
    return region.descriptor == descriptor && !region.closing ? &found->second : nullptr;
}

bool Regions::on_first_use(const Received& received, const wire::rma::FirstUse& use, Bytes data) {
    PeerState& peer = received.peer;
    const auto& [update, expected, op] = use.access;
    const Entry* const entry = find_open(use.descriptor);
    if (entry == nullptr) {
        control_.post(peer, wire::rma::answer, wire::rma::Answer{op, wire::rma::descriptor_refused});
        return true;
    }
    RegionState& region = *entry->region;
    if (received.kind() == wire::rma::first_read) return read(peer, region, {op, update.offset, update.operand});
    if (received.kind() == wire::rma::first_atomic) return apply_one(received, region, use.access);
    if (!write(region, update.offset, data)) return false;
    answer(peer, region, op);
    return true;
}

void Regions::attach(PeerState& peer, const wire::rma::Attach& request) {
    wire::rma::Attached reply{.attachment = request.attachment, .memory = {}};
    if (Entry* const entry = find_open(request.descriptor)) {
        RegionState* const region = entry->region.get();
        auto& grant = ops_.start<Grant>({.peer = &peer, .buffer = buffer_of(*region)}, request.attachment, errors_);
        entry->grants.push_back(grant);
        reply.memory = rendezvous_.expose(grant);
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
        {.peer = &peer, .scope = Scope::quiesce, .buffer = memory.slice(put.header.offset, put.rts.size)}, errors_);
    rendezvous_.receive(fetch, peer, put.rts, fetch.buffer);
    ops_.finish(fetch);
    return true;
}

bool Regions::write(RegionState& region, std::uint64_t offset, Bytes data) {
    if (!allows(region.descriptor.rights(), Rights::write) || !fits(offset, data.size(), region.memory.size()))
        return false;
    if (region.kind == MemoryKind::device) [[unlikely]] {
        copy_on_device(region, region.memory.data() + offset, data);
    } else if (!region.dropped) {
        copy_to_region(region.memory.data() + offset, data);
    }
    return true;
}

void Regions::copy_on_device(RegionState& region, std::byte* to, Bytes from) {
    const Status status = region.dropped ? Status() : ops_.devices().copy(to, from);
    if (status.done()) return;
    region.dropped = true;
    errors_.report(access_failed(status));
    abort_own(region, Scope::flush);
}

bool Regions::read(PeerState& peer, RegionState& region, const wire::rma::Read& read) {
    if (!peer.path.packs_gets || !fits_answer(peer, read.size) || !can_read(region, read.offset, read.size))
        return false;
    Bytes data = region.memory.subspan(read.offset, read.size);
    std::vector<std::byte> copy;
    if (region.kind == MemoryKind::device) [[unlikely]] {
        copy.resize(data.size());
        copy_on_device(region, copy.data(), std::exchange(data, copy));
    }
    answer(peer, region, read.op, region.dropped ? Bytes() : data);
    return true;
}

bool Regions::apply_one(const Received& received, const RegionState& region, const wire::rma::Atomic& atomic) {
    std::optional<AtomicWord> kind = atomic_of(received, region);
    if (!kind) return false;
    kind->expected = atomic.expected;
    const std::optional<std::uint64_t> previous = apply_update(region, *kind, atomic.update);
    if (!previous) return false;
    const std::uint64_t told = allows(region.descriptor.rights(), Rights::read) ? *previous : 0;
    answer(received.peer, region, atomic.op, wire::bytes_of(told));
    return true;
}

bool Regions::serve_batch(const Received& received, RegionState& region, const wire::rma::Batch& batch, Bytes updates) {
    using wire::rma::Update;
    PeerState& peer = received.peer;
    const std::optional<AtomicWord> atomic = batch.get_size == 0 ? atomic_of(received, region) : std::nullopt;
    const std::size_t size = atomic ? size_of(atomic->word) : batch.get_size;
    const std::size_t count = updates.size() / sizeof(Update);
    if (size == 0 || !(atomic || peer.path.packs_gets) || !fits_answer(peer, size) || !fits_answer(peer, count * size))
        return false;

    std::array<std::byte, packed_put_limit> results;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (std::size_t index = 0; index < count; ++index) {
        const auto update = wire::load<Update>(&updates[index * sizeof(Update)]);
        if (!can_read(region, update.offset, size)) return false;
        if (atomic) {
            const std::optional<std::uint64_t> previous = apply_update(region, *atomic, update);
            if (!previous) return false;
            wire::copy_small(&results[index * size], wire::bytes_of(*previous).data(), size);
        } else if (region.kind == MemoryKind::device) [[unlikely]] {
            copy_on_device(region, &results[index * size], region.memory.subspan(update.offset, size));
        } else if (!region.dropped) {
            wire::copy_small(&results[index * size], &region.memory[update.offset], size);
        }
    }
    answer(peer, region, batch.op, Bytes(results).first(region.dropped ? 0 : count * size));
    return true;
}

void Regions::answer(PeerState& peer, const RegionState& region, std::uint64_t op, Bytes data) {
    using namespace wire::rma;
    if (op != 0) control_.post(peer, wire::rma::answer, Answer{op, region.dropped ? memory_was_gone : done}, 0, data);
}

void Regions::end(RegionState& region) {
    region.registration.reset();
    region.closed = true;
    const std::uint64_t secret = secret_of(region.descriptor);  // erasing may destroy the region
    regions_.erase(secret);
}

std::uintptr_t Regions::address_of(const Descriptor& descriptor) const noexcept {
    const auto found = regions_.find(secret_of(descriptor));
    return found != regions_.end() ? reinterpret_cast<std::uintptr_t>(found->second.region->memory.data()) : 0;
}

void Regions::close_all() {
    while (!regions_.empty()) end(*regions_.begin()->second.region);
}

}  // namespace weft::detail
