#include "local/copier.hpp"

#include "base/quantity.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace weft::detail::local {
namespace {

constexpr std::size_t least_shared = 8 * kibibyte;  // less is copied in the call
constexpr std::size_t least_chunk = 16 * kibibyte;
constexpr std::size_t largest_chunk = 256 * kibibyte;
constexpr std::size_t bytes_in_poll = largest_chunk;
constexpr std::size_t most_favours = 64;

/// An even number of equal chunks, so that two who start together end together.
struct Chunks {
    explicit Chunks(std::size_t bytes) noexcept
        : total(bytes),
          count(bytes < 2 * least_chunk ? 1 : (bytes + 2 * largest_chunk - 1) / (2 * largest_chunk) * 2),
          size(((bytes + count - 1) / count + apart - 1) / apart * apart) {}

    [[nodiscard]] std::size_t offset(std::size_t chunk) const noexcept { return std::min(chunk * size, total); }
    [[nodiscard]] std::size_t length(std::size_t chunk) const noexcept { return offset(chunk + 1) - offset(chunk); }

    std::size_t total;
    std::size_t count;
    std::size_t size;
};

/// Applies `change` to the claims unless it answers false, and returns what they were.
template <class Change>
std::optional<Claims> update(std::atomic<Claims>& claims, Change change) noexcept {
    for (Claims before = claims.load();;) {
        Claims after = before;
        if (!change(after)) return std::nullopt;
        if (claims.compare_exchange_weak(before, after)) return before;
    }
}

}  // namespace

Status Copier::start(Neighbour& neighbour, Direction direction, std::span<std::byte> here, RemoteMemory there,
                     Operation& operation) {
    if (here.size() < least_shared) return keys_.copy(neighbour, direction, here, there);
    Copy& copy = copy_pool_.create();
    copy.neighbour = &neighbour;
    copy.direction = direction;
    copy.here = here;
    copy.there = there;
    copy.operation = &operation;
    copy.own_claims.store({.back = static_cast<std::uint8_t>(Chunks(here.size()).count)}, std::memory_order_relaxed);
    copies_.push_back(copy);
    ask_for_help(copy);
    neighbours_.rouse();
    return Code::pending;
}

void Copier::ask_for_help(Copy& copy) {
    Neighbour& neighbour = *copy.neighbour;
    const auto unused = static_cast<std::uint16_t>(std::countr_one(neighbour.claims_in_use));
    if (unused >= claims_in_lane || !Post::has_room(neighbour)) return;
    copy.exposure = keys_.expose(neighbour, copy.here);
    if (!copy.exposure) return;
    neighbour.claims_in_use |= static_cast<std::uint16_t>(1U << unused);
    copy.lent = unused;
    copy.claims().store({.generation = ++generation_, .back = copy.own_claims.load().back}, std::memory_order_release);
    const Plea plea{copy.exposure->remote, copy.there, copy.here.size(),
                    generation_,           unused,     static_cast<std::uint16_t>(copy.direction == Direction::read)};
    post_.send_plea(neighbour, std::as_bytes(std::span(&plea, 1)));
}

void Copier::on_plea(Neighbour& neighbour, Bytes bytes) {
    Plea plea;
    std::memcpy(&plea, bytes.data(), sizeof(plea));
    const bool may_copy = neighbours_.all().process_at(neighbour.place).copy_error == 0;
    if (!may_copy || plea.claims >= claims_in_lane || plea.size > largest) return;
    if (favour_pool_.size() == most_favours) favour_pool_.destroy(favours_.pop_front());
    favours_.push_back(favour_pool_.create(Favour{.neighbour = &neighbour, .plea = plea}));
}

std::size_t Copier::copy_some() {
    std::size_t bytes = 0;
    std::size_t events = 0;
    copies_.drain([&](Copy& copy) {
        // An end may let the peer go on, so it is reported before more is copied.
        while (bytes < bytes_in_poll && events == 0) {
            const std::size_t copied = copy_own_chunk(copy);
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
    while (bytes == 0 && events == 0 && !favours_.empty()) {
        bytes = copy_chunk_for(*favours_.front());
        if (bytes == 0) favour_pool_.destroy(favours_.pop_front());
    }
    return events + (bytes != 0 ? 1 : 0);
}

// Returns its size, or 0 if none was left.
std::size_t Copier::copy_own_chunk(Copy& copy) {
    const auto before = update(copy.claims(), [](Claims& claims) { return claims.front++ < claims.back; });
    if (!before) return 0;
    const Chunks chunks(copy.here.size());
    const std::size_t offset = chunks.offset(before->front);
    if (!copy.failure.failed()) {
        copy.failure =
            keys_.copy(*copy.neighbour, copy.direction, copy.here.subspan(offset, chunks.length(before->front)),
                       {copy.there.address + offset, copy.there.keys});
    }
    return chunks.size;
}

// Likewise. A chunk that cannot be copied is given back, for its owner to find out why.
std::size_t Copier::copy_chunk_for(const Favour& favour) {
    const Plea& plea = favour.plea;
    Neighbour& owner = *favour.neighbour;
    std::byte* const here = keys_.find(owner, plea.helpers, plea.size);
    if (here == nullptr) return 0;
    std::atomic<Claims>& shared = owner.in.claims[plea.claims];
    const auto before = update(shared, [&](Claims& claims) {
        claims.helper_is_busy = 1;
        return claims.generation == plea.generation && claims.front < claims.back--;
    });
    if (!before) return 0;

    const Chunks chunks(plea.size);
    const std::size_t chunk = before->back - 1U;
    const std::size_t offset = chunks.offset(chunk);
    const bool copied =
        keys_
            .copy(owner, plea.owner_reads != 0 ? Direction::write : Direction::read,
                  {here + offset, chunks.length(chunk)}, {plea.owners.address + offset, plea.owners.keys})
            .done();
    update(shared, [&](Claims& claims) {
        claims.helper_is_busy = 0;
        if (!copied) ++claims.back;
        return claims.generation == plea.generation;
    });
    neighbours_.notify(owner);
    return copied ? chunks.size : 0;
}

bool Copier::is_over(Copy& copy) noexcept {
    const Claims claims = copy.claims().load();
    if (claims.front < claims.back) return false;
    if (claims.helper_is_busy != 0 && copy.neighbour->gone) copy.failure = Neighbours::departure(*copy.neighbour);
    return claims.helper_is_busy == 0 || copy.neighbour->gone;
}

void Copier::end(Copy& copy) {
    if (copy.lent) copy.neighbour->claims_in_use &= static_cast<std::uint16_t>(~(1U << *copy.lent));
    Operation& operation = *copy.operation;
    const Status status = std::move(copy.failure);
    copy_pool_.destroy(copy);
    operation.on_end(status);
}

bool Copier::has_work() const noexcept {
    const auto can_go_on = [](Copy& copy) {
        const Claims claims = copy.claims().load();
        return claims.front < claims.back || claims.helper_is_busy == 0 || copy.neighbour->gone;
    };
    return !favours_.empty() || copies_.find(can_go_on) != nullptr;
}

void Copier::shut_down() noexcept {
    while (!copies_.empty()) copy_pool_.destroy(copies_.pop_front());
    while (!favours_.empty()) favour_pool_.destroy(favours_.pop_front());
}

}  // namespace weft::detail::local
