#include "protocol/regions.hpp"

#include "protocol/atomics.hpp"

#include <cstring>
#include <tuple>
#include <utility>

namespace weft::detail {
namespace {

bool write(const RegionState& region, Bytes item) {
    const std::optional<wire::WriteHead> head = wire::take<wire::WriteHead>(item);
    if (!head || !allows(region.descriptor.rights(), Rights::write) ||
        !fits(head->offset, item.size(), region.memory.size())) {
        return false;
    }
    if (!region.dropped && !item.empty()) std::memcpy(region.memory.data() + head->offset, item.data(), item.size());
    return true;
}

}  // namespace

std::shared_ptr<RegionState> Regions::open(std::span<std::byte> memory, Rights rights) {
    context_.check_open(Origin::handler).throw_if_failed();
    if (rights > Rights::read_write) fail(Code::invalid_argument, "there are no rights ", static_cast<int>(rights));

    auto region = std::make_shared<RegionState>();
    region->memory = memory;
    region->unused = &unused_;
    // Peers can always read it by its key, since a send from the region is fetched that way.
    if (context_.transport.info().rma && !memory.empty()) {
        const Access access = allows(rights, Rights::write) ? Access::writable_region : Access::readable_region;
        region->registration = context_.try_register(memory, access).value_or(nullptr);
    }
    Descriptor& descriptor = region->descriptor;
    std::tie(descriptor.job_, descriptor.owner_) = context_.peers.home();
    descriptor.size_ = memory.size();
    descriptor.rights_ = static_cast<std::uint32_t>(rights);
    descriptor.misalignment_ = reinterpret_cast<std::uintptr_t>(memory.data()) % sizeof(std::uint64_t);
    while (descriptor.secret_ == 0 || regions_.contains(descriptor.secret_)) descriptor.secret_ = secrets_.next();
    regions_.emplace(descriptor.secret_, region);
    return region;
}

Status Regions::check_named(const Region& region, Bytes memory) const {
    const RegionState* const state = region.state_.get();
    if (state == nullptr || state->closed) return failure(Code::bad_region, "the operation names a closed region");
    if (state->unused != &unused_) return failure(Code::invalid_argument, "the region belongs to another worker");
    if (state->closing) return failure(Code::bad_region, "the operation names a region that is closing");
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(memory.data()) - reinterpret_cast<std::uintptr_t>(state->memory.data());
    if (memory.empty() || fits(offset, memory.size(), state->memory.size())) return {};
    return failure(Code::invalid_argument, "a buffer of ", memory.size(), " bytes does not lie within the region of ",
                   state->memory.size(), " that it names");
}

Status Regions::close(RegionState& region, const Completion& completion) {
    if (region.closing) return failure(Code::bad_region, "the region is already closing or closed");
    if (Status status = Notifier::check(completion); !status.done()) return status;
    region.closing = true;
    region.notifier = Notifier(completion);
    if (region.uses == 0) {
        end(region);
        return {};
    }
    for (const std::uint64_t id : region.grants) {
        const Grant& grant = *grants_.find(id);
        control_.post(*grant.peer, wire::Kind::revoke, wire::Revoke{grant.attachment}, wire::Mark::counted);
    }
    control_.push();
    return Code::pending;
}

// A peer's RMA may now fail or cost its connection, which is better than its writing to freed memory.
void Regions::drop(RegionState& region) {
    if (region.uses == 0) return;
    region.dropped = true;
    for (const std::uint64_t id : region.grants) {
        for (Offered::Part& part : grants_.find(id)->offered->parts) part.registration.reset();
    }
    region.deregister_if_dropped();
    context_.faults.report(failure(Code::bad_region, "a region of ", region.memory.size(),
                                   " bytes was destroyed while it was in use, by ", region.grants.size(), " peers and ",
                                   region.uses - region.grants.size(), " operations here. Close it first."));
}

bool Regions::serve(PeerState& peer, const wire::Record& record) {
    const Bytes item = record.first_item();
    if (record.header.kind == wire::Kind::attach) {
        const auto request = wire::take_all<wire::Attach>(item);
        if (request) attach(peer, *request);
        return request.has_value();
    }
    const auto fence = record.header.kind == wire::Kind::fence ? wire::take_all<wire::Fence>(item) : std::nullopt;
    if (fence && fence->errand == 0) return true;

    const wire::Use use = wire::Use::unpack(record.header.subject);
    Grant* const grant = grants_.at(use.grant);
    if (grant == nullptr || grant->peer != &peer) return false;
    switch (record.header.kind) {
        case wire::Kind::detach: detach(*grant); return true;
        case wire::Kind::write: return write(*grant->region, item);
        case wire::Kind::fence:
            if (fence) answer(*grant, fence->errand, 0);
            return fence.has_value();
        default: return change(*grant, use, record);
    }
}

void Regions::attach(PeerState& peer, const wire::Attach& request) {
    wire::Attached reply{.attachment = request.attachment, .memory = {}};
    const auto found = regions_.find(request.descriptor.secret_);
    if (found != regions_.end() && found->second->descriptor == request.descriptor && !found->second->closing &&
        grants_.size() < wire::Use::max_grants) {
        RegionState& region = *found->second;
        const Bytes memory = region.memory;
        Offered& offered = offers_.in_place(peer, {&memory, 1}, RegionUse(region));
        if (!allows(region.descriptor.rights(), Rights::read)) offered.size = 0;  // nothing may be pulled
        const Grant& grant = grants_.create(Grant{0, &peer, request.attachment, &region, &offered});
        region.grants.insert(grant.id);
        reply.grant = Pool<Grant>::index_of(grant);
        reply.memory = offered.extent();
    }
    control_.post(peer, wire::Kind::attached, reply);
}

void Regions::detach(Grant& grant) {
    grant.region->grants.erase(grant.id);
    offers_.withdraw(*grant.offered);
    grants_.destroy(grant);
}

bool Regions::change(const Grant& grant, wire::Use use, const wire::Record& record) {
    const RegionState& region = *grant.region;
    AtomicWord word{.op = static_cast<AtomicOp>(use.op), .word = static_cast<Word>(use.word)};
    const std::size_t size = size_of(word.word);
    if (!is_defined(word.op, word.word) || !allows(region.descriptor.rights(), Rights::write)) return false;

    std::uint64_t previous = 0;
    const auto make = [&](const wire::Change& change) {
        if (!fits(change.offset, size, region.memory.size()) || !is_aligned(region.descriptor, change.offset, size)) {
            return false;
        }
        word.operand = change.operand;
        if (!region.dropped) previous = make_change(region.memory.data() + change.offset, word);
        return true;
    };
    if (record.header.kind == wire::Kind::changes) {
        if (record.header.size != sizeof(wire::Change)) return false;
        for (std::size_t at = 0; at < record.items.size(); at += sizeof(wire::Change)) {
            if (!make(wire::load<wire::Change>(&record.items[at]))) return false;
        }
        return true;
    }
    const auto exchange = wire::take_all<wire::Exchange>(record.first_item());
    if (exchange) word.expected = exchange->expected;
    if (!exchange || !make(exchange->change)) return false;
    if (exchange->errand != 0) {
        answer(grant, exchange->errand, allows(region.descriptor.rights(), Rights::read) ? previous : 0);
    }
    return true;
}

void Regions::answer(const Grant& grant, std::uint64_t errand, std::uint64_t previous) {
    control_.post(*grant.peer, wire::Kind::answer, wire::Answer{errand, previous},
                  grant.region->dropped ? wire::Mark::lost : 0);
}

std::size_t Regions::end_closes() {
    std::size_t count = 0;
    for (; !unused_.empty(); ++count) end(unused_.pop_front());
    return count;
}

void Regions::end(RegionState& region) {
    region.registration.reset();
    region.closed = true;
    region.notifier.end({}, callbacks_);
    const std::uint64_t secret = region.descriptor.secret_;  // erasing may destroy the region
    regions_.erase(secret);
}

void Regions::explain(Reasons& reasons) {
    grants_.for_each([&](const Grant& grant) {
        if (grant.region->closing)
            reasons.wait_on(*grant.peer, "a region that is closing is still in use by ", name_of(grant.peer->id));
    });
}

void Regions::abandon(const PeerState& peer) {
    grants_.for_each([&](Grant& grant) {
        if (grant.peer == &peer) detach(grant);
    });
}

void Regions::close_all() {
    grants_.for_each([&](Grant& grant) { detach(grant); });
    end_closes();
    while (!regions_.empty()) end(*regions_.begin()->second);
}

}  // namespace weft::detail
