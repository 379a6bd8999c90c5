#include "local/copier.hpp"

#include "base/quantity.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace weft::detail::local {
namespace {

constexpr std::size_t least_shared = 8 * kibibyte;  // a smaller copy is made at once, inside the call
constexpr std::size_t least_slice = 16 * kibibyte;
constexpr std::size_t largest_slice = 512 * kibibyte;  // each costs a system call, of about 2 us
constexpr std::size_t bytes_in_poll = largest_slice;
constexpr std::size_t max_copy_jobs = 64;

/// Splits a copy into an even number of equal slices, so that an owner and an assistant that start together finish
/// together.
struct Slices {
    explicit Slices(std::size_t bytes) noexcept
        : total(bytes),
          count(bytes < 2 * least_slice ? 1 : (bytes + 2 * largest_slice - 1) / (2 * largest_slice) * 2),
          size(((bytes + count - 1) / count + cache_line_pair - 1) / cache_line_pair * cache_line_pair) {}

    [[nodiscard]] std::size_t offset(std::size_t slice) const noexcept { return std::min(slice * size, total); }
    [[nodiscard]] std::size_t length(std::size_t slice) const noexcept { return offset(slice + 1) - offset(slice); }

    std::size_t total;
    std::size_t count;
    std::size_t size;
};

/// Applies `change` to the claims atomically and returns their previous value, or nothing if `change` returns false.
template <class Change>
std::optional<Claims> update(std::atomic<Claims>& claims, Change change) noexcept {
    for (Claims before = claims.load();;) {
        Claims after = before;
        if (!change(after)) return std::nullopt;
        if (claims.compare_exchange_weak(before, after)) return before;
    }
}

}  // namespace

Status Copier::start(LocalPeer& local_peer, Direction direction, std::span<std::byte> here, RemoteMemory there,
                     TransportRequest& operation) {
    if (here.size() < least_shared) return keys_.copy(local_peer, direction, here, there);
    Copy& copy = copy_pool_.create();
    copy.local_peer = &local_peer;
    copy.direction = direction;
    copy.here = here;
    copy.there = there;
    copy.operation = &operation;
    std::memcpy(static_cast<void*>(operation.context.scratch.data()), &copy.id, sizeof(copy.id));  // for `cancel`
    copy.own_claims.store({.back = static_cast<std::uint8_t>(Slices(here.size()).count)}, std::memory_order_relaxed);
    copies_.push_back(copy);
    ask_for_help(copy);
    local_peers_.wake_self();
    return Code::pending;
}

// The copy stays in the list until the next poll, because this may be called while `copy_some` walks that list.
void Copier::cancel(const TransportRequest& operation) noexcept {
    std::uint64_t id = 0;
    std::memcpy(&id, static_cast<const void*>(operation.context.scratch.data()), sizeof(id));
    Copy* const copy = copy_pool_.find(id);
    if (copy == nullptr || copy->operation != &operation) return;
    copy->operation = nullptr;
    // Leave no slice to claim, and no assistant to wait for. The new generation keeps an assistant from giving one
    // back.
    copy->claims().store({.generation = ++generation_});
    copy->exposure.reset();  // revokes the key, so that a slice that the assistant has claimed copies nothing
}

void Copier::ask_for_help(Copy& copy) {
    LocalPeer& local_peer = *copy.local_peer;
    const auto unused = static_cast<std::uint16_t>(std::countr_one(local_peer.claims_in_use));
    if (unused >= claims_in_ring || !Rings::has_room(local_peer)) return;
    copy.exposure = keys_.expose(local_peer, copy.here);
    if (!copy.exposure) return;
    local_peer.claims_in_use |= static_cast<std::uint16_t>(1U << unused);
    copy.shared_claims = unused;
    copy.claims().store({.generation = ++generation_, .back = copy.own_claims.load().back}, std::memory_order_release);
    const CopyRequest request{
        copy.exposure->remote, copy.there, copy.here.size(),
        generation_,           unused,     static_cast<std::uint16_t>(copy.direction == Direction::read)};
    rings_.send_copy_request(local_peer, std::as_bytes(std::span(&request, 1)));
}

void Copier::on_copy_request(LocalPeer& local_peer, Bytes bytes) {
    CopyRequest request;
    std::memcpy(&request, bytes.data(), sizeof(request));
    const bool may_copy = local_peers_.node().process_at(local_peer.local_index).copy_error == 0;
    if (!may_copy || request.claims >= claims_in_ring || request.size > largest) return;
    if (job_pool_.size() == max_copy_jobs) job_pool_.destroy(jobs_.pop_front());
    jobs_.push_back(job_pool_.create(CopyJob{.local_peer = &local_peer, .request = request}));
}

std::size_t Copier::copy_some() {
    std::size_t bytes = 0;
    std::size_t events = 0;
    copies_.drain([&](Copy& copy) {
        // A completion may unblock the peer, so stop copying and return from the poll once there is one.
        while (bytes < bytes_in_poll && events == 0) {
            const std::size_t copied = copy_own_slice(copy);
            if (copied == 0) break;
            bytes += copied;
        }
        if (is_over(copy)) {
            end(copy);
            ++events;
        } else {
            copies_.push_back(copy);
        }
    });
    while (bytes == 0 && events == 0 && !jobs_.empty()) {
        bytes = copy_slice_for(*jobs_.front());
        if (bytes == 0) job_pool_.destroy(jobs_.pop_front());
    }
    return events + (bytes != 0 ? 1 : 0);
}

// Copies the next slice from the front. Returns its size, or 0 if no slice was left.
std::size_t Copier::copy_own_slice(Copy& copy) {
    const auto before = update(copy.claims(), [](Claims& claims) { return claims.front++ < claims.back; });
    if (!before) return 0;
    const Slices slices(copy.here.size());
    const std::size_t offset = slices.offset(before->front);
    if (!copy.failure.failed()) {
        copy.failure =
            keys_.copy(*copy.local_peer, copy.direction, copy.here.subspan(offset, slices.length(before->front)),
                       {copy.there.address + offset, copy.there.keys});
    }
    return slices.size;
}

// Copies a slice from the back of a peer's copy. Returns its size, or 0 if there is no more to do. A slice that fails
// is given back, so that its owner meets the error itself.
std::size_t Copier::copy_slice_for(const CopyJob& job) {
    const CopyRequest& request = job.request;
    LocalPeer& owner = *job.local_peer;
    std::byte* const here = keys_.find(owner, request.assistant_memory, request.size);
    if (here == nullptr) return 0;
    std::atomic<Claims>& shared = owner.in.claims[request.claims];
    const auto before = update(shared, [&](Claims& claims) {
        claims.assistant_is_busy = 1;
        return claims.generation == request.generation && claims.front < claims.back--;
    });
    if (!before) return 0;

    const Slices slices(request.size);
    const std::size_t slice = before->back - 1U;
    const std::size_t offset = slices.offset(slice);
    const bool copied = keys_
                            .copy(owner, request.owner_reads != 0 ? Direction::write : Direction::read,
                                  {here + offset, slices.length(slice)},
                                  {request.owner_memory.address + offset, request.owner_memory.keys})
                            .done();
    update(shared, [&](Claims& claims) {
        claims.assistant_is_busy = 0;
        if (!copied) ++claims.back;
        return claims.generation == request.generation;
    });
    local_peers_.notify(owner);
    return copied ? slices.size : 0;
}

bool Copier::is_over(Copy& copy) noexcept {
    const Claims claims = copy.claims().load();
    if (claims.front < claims.back) return false;
    if (claims.assistant_is_busy != 0 && copy.local_peer->gone)
        copy.failure = LocalPeers::exit_status(*copy.local_peer);
    return claims.assistant_is_busy == 0 || copy.local_peer->gone;
}

void Copier::end(Copy& copy) {
    if (copy.shared_claims) copy.local_peer->claims_in_use &= static_cast<std::uint16_t>(~(1U << *copy.shared_claims));
    TransportRequest* const operation = copy.operation;
    const Status status = std::move(copy.failure);
    copy_pool_.destroy(copy);
    if (operation != nullptr) operation->on_end(status);
}

bool Copier::has_work() const noexcept {
    const auto can_go_on = [](Copy& copy) {
        const Claims claims = copy.claims().load();
        return claims.front < claims.back || claims.assistant_is_busy == 0 || copy.local_peer->gone;
    };
    return !jobs_.empty() || copies_.find(can_go_on) != nullptr;
}

void Copier::shut_down() noexcept {
    while (!copies_.empty()) copy_pool_.destroy(copies_.pop_front());
    while (!jobs_.empty()) job_pool_.destroy(jobs_.pop_front());
}

}  // namespace weft::detail::local
