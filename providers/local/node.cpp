#include "local/node.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace weft::detail::local {
namespace {

Layout layout_for(const Node::Config& config) {
    const std::size_t local_workers = config.ranks.size() * config.workers;
    const std::size_t slots =
        std::clamp<std::size_t>(config.slot_bytes / local_workers / sizeof(Slot), least_slots, most_slots);
    return {.workers = config.workers,
            .local_workers = static_cast<std::uint32_t>(local_workers),
            .slots = static_cast<std::uint32_t>(std::bit_floor(slots)),
            .frame_limit = static_cast<std::uint32_t>(config.frame_limit),
            .frame_bytes = config.frame_bytes};
}

}  // namespace

Node::Node(Config config)
    : config_(std::move(config)),
      own_{Segment(layout_for(config_))},
      local_indices_(std::size_t{config_.job_size} * config_.workers, not_local) {
    own_.copy_error = own_.segment.probe_owner();
    doorbells_.reserve(config_.workers);
    for (std::uint32_t worker = 0; worker < config_.workers; ++worker) {
        doorbells_.emplace_back(Doorbell::Name{own_.segment.handle().nonce, worker});
    }
    for (LocalIndex local_index = 0; local_index < size(); ++local_index)
        local_indices_[peer_at(local_index)] = local_index;
}

std::string Node::handle() const {
    return struct_as_text(own_.segment.handle());
}

void Node::join(std::span<const std::string> handles) {
    for (std::size_t index = 0; index < config_.ranks.size(); ++index) {
        if (config_.ranks[index] == config_.own_rank) {
            processes_.push_back(&own_);
            continue;
        }
        SegmentHandle handle;
        if (handles[index].size() == sizeof(handle)) {
            std::memcpy(&handle, handles[index].data(), sizeof(handle));
        }
        if (handle.layout.local_workers != size() || handle.layout.workers != config_.workers) {
            fail(Code::launch_failed, "the job's allgather returned damaged data");
        }
        Process& process = others_.emplace_back(Process{Segment(handle)});
        process.copy_error = process.segment.probe_owner();
        processes_.push_back(&process);
    }
}

std::string Node::why_two_copies() const {
    for (std::size_t index = 0; index < processes_.size(); ++index) {
        if (const int error = processes_[index]->copy_error; error != 0) {
            return concat("large data is copied twice, since process_vm_readv of rank ", config_.ranks[index],
                          " failed: ", describe_errno(error));
        }
    }
    return {};
}

}  // namespace weft::detail::local
