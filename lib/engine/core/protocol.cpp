#include "engine/core/protocol.hpp"

#include "wire/frame.hpp"

#include <array>
#include <utility>

namespace weft::detail {
namespace {

std::uint32_t tagged_limit_of(const Limits& ours, const ReceiveLimits& theirs, std::size_t one_frame) noexcept {
    // Fragments that had to wait for credit would be slower than a rendezvous, and would delay the messages behind.
    const std::size_t in_fragments =
        std::min({tagged_copy_limit, theirs.window * wire::block_size / 2, ours.backlog_bytes / 16});
    // A message costs at most half of its sender's window, so it can be sent whatever the other senders have been
    // granted.
    const std::size_t affordable = theirs.tag_window / 2 - tag_overhead;
    return static_cast<std::uint32_t>(std::min(std::max(one_frame, in_fragments), affordable));
}

std::uint32_t large_body_limit_of(const ReceiveLimits& ours, const ReceiveLimits& theirs,
                                  std::uint32_t usual) noexcept {
    const std::size_t limit = std::min(ours.large_frame_limit, theirs.large_frame_limit);
    return limit > usual + sizeof(wire::FrameHeader) + sizeof(wire::Trailer)
               ? static_cast<std::uint32_t>(wire::body_limit(limit))
               : usual;
}

Path::Rma rma_of(const Transport& transport, const Limits& limits, const Path::Destination& to) noexcept {
    Path::Rma rma{to.is_self ? 0 : to.rma_limit, to.can_cancel_rma};
    rma.may_write = rma.cancellable || transport.deregistering_stops_rma();
    // A peer that is failed for its silence, or whose connection is cut, may still be running. An RMA that it had
    // begun must then be stopped before the memory goes back to the program.
    const bool may_outlive_failure = to.is_dynamic || limits.silence_limit != Time();
    if (may_outlive_failure && !rma.may_write) rma.limit = 0;
    rma.is_emulated = !to.is_local && transport.emulates_rma();
    rma.reaches_devices = !to.is_local && transport.reaches_device_memory();
    rma.maps_devices = (to.is_self || to.is_local) && limits.transport.rma && !may_outlive_failure;
    return rma;
}

std::string describe(Protocol protocol, Use use, const Path& path, MemoryKind memory) {
    const std::string start = use == Use::get ? "" : "rendezvous, by ";
    const bool is_on_device = memory == MemoryKind::device;
    switch (protocol) {
        case Protocol::eager: return "eager";
        case Protocol::eager_fragments: return "eager, in fragments";
        case Protocol::rendezvous_copy:
            return start + "CTS and data" + (is_on_device ? ", through pinned buffers" : "");
        case Protocol::ipc: return start + "CUDA IPC";
        case Protocol::rma: break;
    }
    return (use == Use::put && path.rma.may_write ? "RMA write" : start + "RMA read") +
           (is_on_device ? ", with FI_HMEM" : "");
}

}  // namespace

Path::Path(const Transport& transport, const Limits& ours, const ReceiveLimits& theirs, const Destination& to) noexcept
    : body_limit(static_cast<std::uint32_t>(wire::body_limit(std::min(ours.receive.frame_limit, theirs.frame_limit)))),
      large_body_limit(transport.takes_large_frames() && !to.is_local && !to.is_self
                           ? large_body_limit_of(ours.receive, theirs, body_limit)
                           : body_limit),
      tagged_limit(tagged_limit_of(ours, theirs, eager_limit())),
      short_limit(static_cast<std::uint32_t>(
          std::min<std::size_t>({tagged_limit, eager_limit(), wire::RecordHeader::least_large_item - 1}))),
      rma(rma_of(transport, ours, to)),
      local(to.is_local),
      packs_gets(!to.is_dynamic) {}

std::vector<ProtocolRange> protocol_table(const Path& path, const std::string& path_name, MemoryKind memory) {
    constexpr std::size_t beyond_all_thresholds = std::size_t{1} << 30U;
    constexpr std::array<std::pair<Use, const char*>, 5> operations{{{Use::active_message, "active message"},
                                                                     {Use::tagged, "tagged"},
                                                                     {Use::put, "put"},
                                                                     {Use::get, "get"},
                                                                     {Use::collective, "collective step"}}};
    std::vector<ProtocolRange> table;
    for (const auto& operation : operations) {
        const Use use = operation.first;
        const bool is_on_device = memory == MemoryKind::device;
        if (is_on_device && use == Use::collective) continue;  // it depends on the kind of collective
        const std::string name = (is_on_device ? "GPU " : "") + std::string(operation.second);
        const auto protocols_at = [&](std::size_t size) {
            return std::pair(select_protocol(path, {use, size, memory}),
                             select_protocol(path, {use, size, memory, true}));
        };
        // Each protocol serves one range of sizes, so a binary search finds where that ends.
        for (std::size_t from = 0; from != beyond_all_thresholds;) {
            const auto chosen = protocols_at(from);
            table.push_back({path_name, name, from, describe(chosen.first, use, path, memory),
                             describe(chosen.second, use, path, memory)});
            for (std::size_t end = beyond_all_thresholds; from != end;) {
                const std::size_t middle = from + (end - from) / 2;
                protocols_at(middle) == chosen ? from = middle + 1 : end = middle;
            }
        }
    }
    return table;
}

}  // namespace weft::detail
