#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

namespace weft::detail::verbs {

struct Destroy {
    void operator()(ibv_device** list) const noexcept { ibv_free_device_list(list); }
    void operator()(ibv_context* context) const noexcept { ibv_close_device(context); }
    void operator()(ibv_pd* domain) const noexcept { ibv_dealloc_pd(domain); }
    void operator()(ibv_mr* region) const noexcept { ibv_dereg_mr(region); }
    void operator()(ibv_comp_channel* channel) const noexcept { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq* queue) const noexcept { ibv_destroy_cq(queue); }
    void operator()(ibv_srq* queue) const noexcept { ibv_destroy_srq(queue); }
    void operator()(ibv_qp* pair) const noexcept { ibv_destroy_qp(pair); }
    void operator()(ibv_ah* address) const noexcept { ibv_destroy_ah(address); }
};

template <class Object>
using Handle = std::unique_ptr<Object, Destroy>;

/// A work request's `wr_id`. It encodes the kind of request, because a failed completion has no valid opcode.
struct WorkId {
    enum class Kind : std::uint32_t { frame_in, work_out, connect_in, connect_out };

    static WorkId unpack(std::uint64_t id) noexcept {
        return {static_cast<Kind>(id >> 32U), static_cast<std::uint32_t>(id)};
    }
    [[nodiscard]] std::uint64_t pack() const noexcept { return static_cast<std::uint64_t>(kind) << 32U | number; }

    Kind kind;
    std::uint32_t number;
};

}  // namespace weft::detail::verbs
