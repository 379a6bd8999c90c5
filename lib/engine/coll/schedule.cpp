#include "engine/coll/schedule.hpp"

#include "base/text.hpp"
#include "engine/coll/step_writer.hpp"

#include <bit>
#include <utility>

namespace weft::detail {

void Schedule::build(const CollectiveArgs& args, GroupLayout members, std::uint64_t call) {
    const bool adds_barrier = ends_with_barrier(call) && !synchronises(args.kind);
    const Key key{signature_of(args), args.input.data(), args.output.data(), adds_barrier};
    if (built_for_ == key) return;
    built_for_.reset();
    steps.clear();

    StepWriter writer(*this);
    const auto rounds = static_cast<std::size_t>(std::bit_width(std::max(members.size, 2U) - 1));
    most_waiting = (synchronises(args.kind) ? 2 : most_calls_ahead) * rounds;
    switch (args.kind) {
        case CollectiveKind::broadcast:
            write_broadcast(writer, args, members);
            most_waiting = most_calls_ahead;
            break;
        case CollectiveKind::reduce: write_reduce(writer, args, members); break;
        case CollectiveKind::reduce_scatter: write_reduce_scatter(writer, args, members); break;
        case CollectiveKind::scan:
        case CollectiveKind::exclusive_scan: write_scan(writer, args, members); break;
        case CollectiveKind::gather:
        case CollectiveKind::gather_list: most_waiting = write_gather(writer, args, members); break;
        case CollectiveKind::scatter:
        case CollectiveKind::scatter_list:
            write_scatter(writer, args, members);
            most_waiting = most_calls_ahead;
            break;
        case CollectiveKind::allgather_list: write_allgather_list(writer, args, members); break;
        case CollectiveKind::allgather: write_allgather(writer, args, members); break;
        case CollectiveKind::alltoall:
            write_alltoall(writer, args, members);
            most_waiting = 2 * std::size_t{members.size};
            break;
        default: write_allreduce(writer, args, members); break;
    }
    writer.wait();

    if (adds_barrier) {
        constexpr unsigned most_phases = 4;  // of any algorithm
        StepWriter afterwards(*this, most_phases);
        write_allreduce(afterwards, {}, members);
        afterwards.wait();
    }
    if (args.to.empty() && args.from.empty() && args.kind != CollectiveKind::gather_list &&
        args.kind != CollectiveKind::scatter_list)
        built_for_ = key;
}

void Schedule::end() noexcept {
    if (std::exchange(large_scratch_, nullptr)) built_for_.reset();
}

std::span<std::byte> Schedule::scratch(std::size_t size) {
    constexpr std::size_t most_kept = 4096;
    if (size <= most_kept) {
        small_scratch_.resize(size);
        return small_scratch_;
    }
    large_scratch_ = std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(modernize-avoid-c-arrays)
    return {large_scratch_.get(), size};
}

std::string describe(const Signature& signature) {
    const auto [kind, op, number_kind, number_size, root, size] = signature;
    const Reduction reduction{static_cast<Reduce>(op), {static_cast<Number::Kind>(number_kind), number_size}};
    switch (static_cast<CollectiveKind>(kind)) {
        case CollectiveKind::barrier: return "barrier";
        case CollectiveKind::broadcast: return concat("broadcast of ", size, " bytes from member ", root);
        case CollectiveKind::reduce:
            return concat("reduce of ", size, " bytes to member ", root, " (", reduction.describe(), ')');
        case CollectiveKind::allreduce: return concat("allreduce of ", size, " bytes (", reduction.describe(), ')');
        case CollectiveKind::allgather: return concat("allgather of ", size, " bytes each, or split");
        case CollectiveKind::alltoall: return "alltoall";
        case CollectiveKind::gather: return concat("gather of ", size, " bytes each to member ", root);
        case CollectiveKind::scan: return concat("scan of ", size, " bytes (", reduction.describe(), ')');
        case CollectiveKind::exclusive_scan:
            return concat("exclusive_scan of ", size, " bytes (", reduction.describe(), ')');
        case CollectiveKind::reduce_scatter:
            return concat("reduce_scatter of ", size, " bytes (", reduction.describe(), ')');
        case CollectiveKind::scatter: return concat("scatter of ", size, " bytes from member ", root);
        case CollectiveKind::allgather_list: return concat("allgather of sizes whose hash is ", std::hex, size);
        case CollectiveKind::gather_list: return concat("gather of different sizes to member ", root);
        case CollectiveKind::scatter_list: return concat("scatter of different sizes from member ", root);
        case CollectiveKind::quiesce: return "quiesce";
        case CollectiveKind::close: return "close";
    }
    return "something unknown";
}

}  // namespace weft::detail
