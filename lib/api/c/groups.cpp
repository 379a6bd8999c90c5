#include "api/c/handles.hpp"

namespace weft::detail::c {
namespace {

CollectiveOptions collective_options_of(const weft_collective_options* given) {
    const weft_collective_options options = read_options(given);
    return {completion_of(options.completion), timeout_of(options.timeout)};
}

Reduce reduce_op_of(weft_op op) {
    switch (op) {
        case WEFT_SUM: return Reduce::sum;
        case WEFT_PRODUCT: return Reduce::product;
        case WEFT_MIN: return Reduce::min;
        case WEFT_MAX: return Reduce::max;
        case WEFT_BIT_AND: return Reduce::bit_and;
        case WEFT_BIT_OR: return Reduce::bit_or;
        case WEFT_BIT_XOR: return Reduce::bit_xor;
        default: fail(Code::invalid_argument, op, " is not a weft_op that reductions have");
    }
}

/// With no root, every member gets the result.
void reduce_values(Group& group, std::optional<Peer> root, Reduce op, weft_type type, const void* values, void* result,
                   std::size_t count, const CollectiveOptions& options) {
    const bool gets_result = !root || *root == group.worker().self();
    with_type(type, [&]<class T>(T /*zero*/) {
        const std::span<const T> in = array_of(static_cast<const T*>(values), count, "the list of values");
        const std::span<T> out = array_of(static_cast<T*>(result), gets_result ? count : 0, "the result");
        if (root) {
            group.reduce(*root, op, in, out, options);
        } else {
            group.allreduce(op, in, out, options);
        }
    });
}

}  // namespace
}  // namespace weft::detail::c

using namespace weft::detail::c;

weft_status weft_group_size(const weft_group* group, uint32_t* size) {
    return guarded([&] { need(size, "the place for the size") = group_of(group).size(); });
}

weft_status weft_group_index(const weft_group* group, uint32_t* index) {
    return guarded([&] { need(index, "the place for the index") = group_of(group).index(); });
}

weft_status weft_group_member(const weft_group* group, uint32_t index, weft_peer* peer) {
    return guarded([&] { need(peer, "the place for the peer") = to_c(group_of(group).member(index)); });
}

weft_status weft_group_find(const weft_group* group, weft_peer peer, bool* found, uint32_t* index) {
    return guarded([&] {
        const std::optional<std::uint32_t> place = group_of(group).index_of(from_c(peer));
        need(found, "the place for the answer") = place.has_value();
        if (place && index != nullptr) *index = *place;
    });
}

weft_status weft_group_split(weft_group* group, int64_t colour, int64_t order, weft_group** part) {
    return guarded([&] {
        weft::Group& whole = group_of(group);
        need(part, "the place for the new group") = nullptr;
        std::optional<std::uint32_t> chosen;
        if (colour != WEFT_NO_COLOUR) chosen = narrow<std::uint32_t>(colour, "the colour");
        std::unique_ptr<weft::Group> made = whole.split(chosen, order);
        if (made) *part = new weft_group{made.get(), std::move(made)};
    });
}

weft_status weft_group_destroy(weft_group* group) {
    if (group != nullptr && !group->owned) {
        return remember({WEFT_INVALID_ARGUMENT, "this group belongs to its worker, and goes with the runtime"});
    }
    delete group;
    return WEFT_DONE;
}

weft_status weft_barrier(weft_group* group, const weft_collective_options* options) {
    return guarded([&] { group_of(group).barrier(collective_options_of(options)); });
}

weft_status weft_broadcast(weft_group* group, weft_peer root, void* data, size_t size,
                           const weft_collective_options* options) {
    return guarded(
        [&] { group_of(group).broadcast(from_c(root), memory_of(data, size), collective_options_of(options)); });
}

weft_status weft_reduce(weft_group* group, weft_peer root, weft_op op, weft_type type, const void* values, void* result,
                        size_t count, const weft_collective_options* options) {
    return guarded([&] {
        reduce_values(group_of(group), from_c(root), reduce_op_of(op), type, values, result, count,
                      collective_options_of(options));
    });
}

weft_status weft_allreduce(weft_group* group, weft_op op, weft_type type, const void* values, void* result,
                           size_t count, const weft_collective_options* options) {
    return guarded([&] {
        reduce_values(group_of(group), std::nullopt, reduce_op_of(op), type, values, result, count,
                      collective_options_of(options));
    });
}

weft_status weft_allgather(weft_group* group, const void* mine, void* all, size_t size,
                           const weft_collective_options* options) {
    return guarded([&] {
        weft::Group& members = group_of(group);
        // If the product overflows, `allgather` rejects the size.
        members.allgather(bytes_of(mine, size), memory_of(all, size * members.size()), collective_options_of(options));
    });
}

weft_status weft_alltoall(weft_group* group, const weft_bytes* to, const weft_memory* from, size_t count,
                          const weft_collective_options* options) {
    return guarded([&] {
        std::vector<weft::Bytes> outgoing;
        std::vector<std::span<std::byte>> incoming;
        for (const weft_bytes& part : array_of(to, count, "the list of data")) {
            outgoing.push_back(bytes_of(part.data, part.size));
        }
        for (const weft_memory& part : array_of(from, count, "the list of buffers")) {
            incoming.push_back(memory_of(part.data, part.size));
        }
        group_of(group).alltoall(outgoing, incoming, collective_options_of(options));
    });
}
