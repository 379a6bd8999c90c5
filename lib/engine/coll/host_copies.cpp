#include "engine/coll/host_copies.hpp"

#include "base/quantity.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

/// Cuts `memory` into pieces of the sizes of `like`.
template <class Buffer, class Like>
std::vector<Buffer> cut_like(std::vector<std::byte>& memory, const Like& like) {
    std::size_t size = 0;
    for (const Bytes each : like) size += each.size();
    memory.resize(size);
    std::vector<Buffer> pieces;
    pieces.reserve(like.size());
    for (std::byte* next = memory.data(); const Bytes each : like) {
        pieces.emplace_back(next, each.size());
        next += each.size();
    }
    return pieces;
}

bool has_result(const CollectiveArgs& args, std::uint32_t own) noexcept {
    switch (args.kind) {
        case CollectiveKind::broadcast: return own != args.root;
        case CollectiveKind::reduce:
        case CollectiveKind::gather: return own == args.root;
        case CollectiveKind::exclusive_scan: return own != 0;
        default: return true;
    }
}

}  // namespace

bool HostCopies::are_needed(const CollectiveArgs& args) noexcept {
    using enum CollectiveKind;
    const auto is_small = [](Bytes block) { return block.size() <= 16 * kibibyte; };
    const CollectiveKind kind = args.kind;
    if (kind == reduce || kind == allreduce || kind == scan || kind == exclusive_scan || kind == reduce_scatter)
        return true;
    return is_small(kind == scatter || kind == scatter_list ? args.output : args.input) &&
           std::ranges::all_of(args.to, is_small) && std::ranges::all_of(args.from, is_small);
}

Status HostCopies::substitute(CollectiveArgs& args, std::uint32_t own, Devices& devices) {
    const bool is_written = has_result(args, own);
    const bool is_read = args.kind != CollectiveKind::broadcast || !is_written;
    std::vector<Bytes> inputs(args.to.begin(), args.to.end());
    outputs_.assign(args.from.begin(), args.from.end());
    if (inputs.empty()) inputs = {args.input};
    if (outputs_.empty() && is_written) outputs_ = {args.output};
    to_ = cut_like<Bytes>(input_, inputs);
    from_ = cut_like<std::span<std::byte>>(output_, outputs_);

    if (args.to.empty()) args.input = input_;
    if (!args.to.empty()) args.to = to_;
    if (args.from.empty()) args.output = output_;
    if (!args.from.empty()) args.from = from_;
    if (args.kind == CollectiveKind::broadcast) args.input = args.output = is_written ? output_ : input_;
    args.is_on_device = false;
    return is_read ? devices.gather(inputs, input_.data()) : Status();
}

}  // namespace weft::detail
