#include "allocation.hpp"

#include "pe.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace weft::shmem {
namespace {

struct Wish {
    std::size_t size = 0;
    std::size_t alignment = 1;
};

// This is the barrier that the specification asks for. It also keeps the heaps alike if the PEs disagree: each
// allocates the most that any has asked for.
Wish agree(Routine routine, Pe& pe, const void* block, Wish wish) {
    if (block != nullptr && pe.heap.size_of(block) == 0)
        fail(routine, block, " is not a block of the symmetric heap, or has been freed already");
    const std::uint64_t identity = pe.memory.identity_of(block);
    std::array<std::uint64_t, 4> values{wish.size, wish.alignment, identity, ~identity};
    pe.ordering.quiet();
    pe.worker.allreduce(Reduce::max, values, values);
    if (values[2] != ~values[3]) fail(routine, "the PEs have given different blocks");
    return {values[0], values[1]};
}

Place find(const Pe& own, const void* address, int pe) noexcept {
    return pe >= 0 && std::cmp_less(pe, own.size) ? own.memory.find(address, 1, static_cast<std::size_t>(pe)) : Place();
}

}  // namespace

void* allocate(Routine routine, std::size_t size, std::size_t alignment) noexcept {
    return run(routine, [&](Pe& pe) -> void* {
        if (size == 0 || !std::has_single_bit(alignment)) return nullptr;
        const Wish wish = agree(routine, pe, nullptr, {size, alignment});
        return pe.heap.allocate(wish.size, wish.alignment);
    });
}

void* allocate_zeroed(Routine routine, std::size_t count, std::size_t size) noexcept {
    std::size_t bytes = 0;
    void* const block = allocate(routine, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
    if (block == nullptr) return nullptr;
    run(routine, [&](Pe& pe) {
        std::memset(block, 0, pe.heap.size_of(block));
        pe.worker.barrier();
    });
    return block;
}

void* reallocate(Routine routine, void* block, std::size_t size) noexcept {
    if (block == nullptr) return allocate(routine, size);
    return run(routine, [&](Pe& pe) -> void* {
        auto* const old = static_cast<std::byte*>(block);
        size = agree(routine, pe, block, {size}).size;
        if (size != 0 && pe.heap.resize(old, size)) return block;
        std::byte* const moved = size != 0 ? pe.heap.allocate(size, 1) : nullptr;
        if (moved != nullptr) std::memcpy(moved, old, pe.heap.size_of(old));
        if (moved != nullptr || size == 0) pe.heap.release(old);
        pe.worker.barrier();
        return moved;
    });
}

void release(Routine routine, void* block) noexcept {
    if (block == nullptr) return;
    run_unless_left(routine, [&](Pe& pe) {
        agree(routine, pe, block, {});
        pe.heap.release(static_cast<std::byte*>(block));
    });
}

bool is_accessible(Routine routine, const void* address, int pe) noexcept {
    return run(routine, [&](const Pe& own) { return find(own, address, pe).copy != nullptr; });
}

void* pointer_to(Routine routine, const void* address, int pe) noexcept {
    return run(routine, [&](Pe& own) -> void* {
        const Place place = find(own, address, pe);
        if (place.copy == nullptr) return nullptr;
        if (place.copy->mapped != nullptr && place.copy->is_local) own.ordering.note_pointer();
        return place.mapped();
    });
}

}  // namespace weft::shmem
