#include <weft/worker.hpp>

#include "api/posting.hpp"
#include "base/extents.hpp"
#include "base/scramble.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

// The public collectives of `Group`.
namespace weft {

using detail::Awaited;
using detail::CallbackScope;
using detail::CollectiveArgs;
using detail::CollectiveKind;
using detail::fail;
using detail::WorkerCore;

namespace {

[[gnu::noinline]] void post_and_wait(WorkerCore& core, const detail::RankMap& group, CollectiveArgs&& args,
                                     const CollectiveOptions& options) {
    const auto post = [&](const Completion& chosen) {
        const detail::Post call = detail::make_post(chosen, options.timeout);
        core.use([&](detail::Engine& engine) {
            if (call.origin == detail::Origin::program) core.abandon_resumable(group.id);
            engine.modules().coll.post(group.id, std::move(args), call).throw_if_failed();
        });
    };
    detail::post_or_finish(core, "a collective with no completion", Awaited::collective, options.completion, post);
}

bool are_on_host(WorkerCore& core, const CollectiveArgs& args, MemoryType said) {
    const auto is_on_host = [&](Bytes buffer) { return core.is_on_host(buffer, said); };
    return is_on_host(args.input) && is_on_host(args.output) && std::ranges::all_of(args.to, is_on_host) &&
           std::ranges::all_of(args.from, is_on_host);
}

void run(WorkerCore& core, const detail::RankMap& group, CollectiveArgs&& args, const CollectiveOptions& options) {
    args.is_on_device = !core.engine().devices().rules_out(options.memory) && !are_on_host(core, args, options.memory);
    args.after = options.after;
    if (detail::Notifier::wanted(options.completion) || args.is_on_device || args.after != nullptr ||
        !core.run_at_once(group.id, args))
        post_and_wait(core, group, std::move(args), options);
}

/// The caller's lists are needed only during the call.
void run_with_lists(WorkerCore& core, const detail::RankMap& group, CollectiveArgs&& args,
                    const CollectiveOptions& options) {
    if (detail::Notifier::wanted(options.completion)) {
        struct Lists {
            std::vector<Bytes> to;
            std::vector<std::span<std::byte>> from;
        };
        const auto lists =
            std::make_shared<Lists>(Lists{{args.to.begin(), args.to.end()}, {args.from.begin(), args.from.end()}});
        args.to = lists->to;
        args.from = lists->from;
        args.keep = lists;
    }
    run(core, group, std::move(args), options);
}

/// While a `quiesce` waits, this keeps the next phase's messages from their handlers.
class EndOfPhase {
public:
    EndOfPhase(WorkerCore& core, detail::Groups::Phase phase) : core_(core), phase_(phase) {
        core.use([&](detail::Engine& engine) { engine.groups().ending_phases.push_back(phase); });
    }
    ~EndOfPhase() { core_.begin_phase(phase_); }
    EndOfPhase(const EndOfPhase&) = delete;
    EndOfPhase& operator=(const EndOfPhase&) = delete;

private:
    WorkerCore& core_;
    detail::Groups::Phase phase_;
};

/// Runs a blocking collective that another message's error may interrupt, and that the same call then resumes. This is
/// safe only for collectives that hold no memory of the caller's. Returns false if the timeout expired.
bool run_resumably(WorkerCore& core, const detail::RankMap& group, CollectiveArgs&& args,
                   std::span<std::byte> value = {}, Timeout timeout = forever) {
    CallbackScope::forbid("a collective with no completion");
    args.input = args.output = value;
    if (core.run_at_once(group.id, args)) return true;
    const std::uint32_t turns = core.turns();
    const Awaited awaited = args.kind == CollectiveKind::quiesce ? Awaited::quiescence : Awaited::collective;
    std::shared_ptr<WorkerCore::Resumable> call;
    std::optional<EndOfPhase> end_of_phase;
    {
        const auto lock = core.guard();
        call = core.begin_or_resume(group.id, std::move(args));
        if (awaited == Awaited::quiescence)
            end_of_phase.emplace(core, detail::Groups::Phase{&group, &call->phase_is_over});
    }
    const auto ended = [&] { return !detail::Notifier::is_pending(call->request); };
    if (!detail::wait_on_worker(core, ended, detail::WaitKind::interruptible, awaited, detail::deadline_after(timeout)))
        return false;
    core.end_resumable(*call);
    call->request.status().throw_if_failed();
    std::copy_n(call->value.begin(), value.size(), value.begin());
    core.end_blocking_call(turns);
    return true;
}

detail::Reduction reduction_of(Reduce op, detail::Number number) {
    const detail::Reduction reduction{op, number};
    if (!reduction.is_defined()) fail(Code::invalid_argument, "there is no ", reduction.describe());
    return reduction;
}

[[gnu::always_inline]] inline void check_blocks(const detail::RankMap& group, std::string_view call, std::size_t block,
                                                std::size_t all) {
    if (std::size_t needed = 0; !__builtin_mul_overflow(block, group.size, &needed) && needed == all) return;
    fail(Code::invalid_argument, call, " of ", block, " bytes for each of ", group.size, " members has room for ", all);
}

void check_own_block(std::string_view call, std::size_t given, std::size_t room) {
    if (given != room)
        fail(Code::invalid_argument, "this member's own part of ", call, " has ", given, " bytes, and room for ", room);
}

void check_list(const Group& group, std::string_view call, std::size_t length) {
    if (length != group.size())
        fail(Code::invalid_argument, call, " has a list of ", length, " buffers, and the group has ", group.size(),
             " members");
}

void check_buffers(const Group& group, std::string_view call, std::span<const std::span<std::byte>> from) {
    check_list(group, call, from.size());
    if (!detail::Extent::are_ascending(from) && !detail::Extents(from, detail::Extent::of).are_disjoint()) {
        fail(Code::invalid_argument, "two of the buffers into which ", call, " receives overlap");
    }
}

[[gnu::always_inline]] inline std::uint32_t root_index(WorkerCore& core, const detail::RankMap& group, Peer root) {
    const std::optional<detail::PeerIndex> worker = core.engine().peers().index_of(root);
    const std::optional<std::uint32_t> index = worker ? group.index_of(*worker) : std::nullopt;
    if (!index) fail(Code::invalid_argument, "the root, ", detail::name_of(root), ", is not a member of this group");
    return *index;
}

}  // namespace

void Group::barrier(const CollectiveOptions& options) {
    if (detail::Notifier::wanted(options.completion) || options.timeout != forever || options.after != nullptr) {
        run(*core_, *rank_map_, {CollectiveKind::barrier}, options);
    } else {
        run_resumably(*core_, *rank_map_, {CollectiveKind::barrier});
    }
}

void Group::broadcast(Peer root, std::span<std::byte> data, const CollectiveOptions& options) {
    run(*core_, *rank_map_,
        {.kind = CollectiveKind::broadcast,
         .root = root_index(*core_, *rank_map_, root),
         .input = data,
         .output = data},
        options);
}

void Group::reduce_bytes(Share share, Peer root, Reduce op, detail::Number number, Bytes values,
                         std::span<std::byte> result, const CollectiveOptions& options) {
    constexpr std::array kinds{CollectiveKind::reduce, CollectiveKind::allreduce, CollectiveKind::reduce_scatter,
                               CollectiveKind::scan, CollectiveKind::exclusive_scan};
    CollectiveArgs args{kinds[static_cast<std::size_t>(share)],
                        share == Share::at_root ? root_index(*core_, *rank_map_, root) : 0, reduction_of(op, number),
                        values, result};
    const std::size_t blocks = share == Share::scattered ? size() : 1;
    const bool has_result = share != Share::at_root || args.root == index();
    if (number.combine != nullptr && (number.size == 0 || values.size() % (number.size * blocks) != 0)) {
        fail(Code::invalid_argument, "a reduction has ", values.size(), " bytes, in elements of ", number.size);
    }
    if (has_result && result.size() * blocks != values.size()) {
        fail(Code::invalid_argument, "a reduction has ", values.size() / number.size, " values, and room for ",
             result.size() / number.size, " results",
             blocks != 1 ? detail::concat(" on each of ", blocks, " members") : "");
    }
    run(*core_, *rank_map_, std::move(args), options);
}

void Group::reduce_value(Reduce op, detail::Number number, std::span<std::byte> value) {
    if (number.kind > detail::Number::Kind::real) {
        reduce_bytes(Share::everywhere, {}, op, number, value, value, {});
        return;
    }
    run_resumably(*core_, *rank_map_, {.kind = CollectiveKind::allreduce, .reduction = reduction_of(op, number)},
                  value);
}

void Group::allgather(Bytes mine, std::span<std::byte> all, const CollectiveOptions& options) {
    check_blocks(*rank_map_, "an allgather", mine.size(), all.size());
    run(*core_, *rank_map_, {.kind = CollectiveKind::allgather, .input = mine, .output = all}, options);
}

void Group::allgather(Bytes mine, std::span<const std::span<std::byte>> from, const CollectiveOptions& options) {
    check_buffers(*this, "an allgather", from);
    check_own_block("an allgather", mine.size(), from[index()].size());
    // Members pass each other's data on, so they must find out that their lists differ before they take any.
    std::uint64_t digest = 0;
    for (const Bytes buffer : from) digest = detail::scramble(digest + buffer.size() + 1);
    run_with_lists(*core_, *rank_map_,
                   {.kind = CollectiveKind::allgather_list, .input = mine, .from = from, .size = digest}, options);
}

void Group::gather(Peer root, Bytes mine, std::span<std::byte> all, const CollectiveOptions& options) {
    const std::uint32_t at = root_index(*core_, *rank_map_, root);
    if (at == rank_map_->own) check_blocks(*rank_map_, "a gather", mine.size(), all.size());
    run(*core_, *rank_map_, {.kind = CollectiveKind::gather, .root = at, .input = mine, .output = all}, options);
}

void Group::gather(Peer root, Bytes mine, std::span<const std::span<std::byte>> from,
                   const CollectiveOptions& options) {
    CollectiveArgs args{
        .kind = CollectiveKind::gather_list, .root = root_index(*core_, *rank_map_, root), .input = mine};
    if (args.root == index()) {
        check_buffers(*this, "a gather", args.from = from);
        check_own_block("a gather", mine.size(), from[index()].size());
    }
    run_with_lists(*core_, *rank_map_, std::move(args), options);
}

void Group::scatter(Peer root, Bytes all, std::span<std::byte> mine, const CollectiveOptions& options) {
    const std::uint32_t at = root_index(*core_, *rank_map_, root);
    if (at == rank_map_->own) check_blocks(*rank_map_, "a scatter", mine.size(), all.size());
    run(*core_, *rank_map_,
        {.kind = CollectiveKind::scatter,
         .root = at,
         .input = at == rank_map_->own ? all : Bytes(),
         .output = mine,
         .size = mine.size() * rank_map_->size},
        options);
}

void Group::scatter(Peer root, std::span<const Bytes> to, std::span<std::byte> mine, const CollectiveOptions& options) {
    CollectiveArgs args{
        .kind = CollectiveKind::scatter_list, .root = root_index(*core_, *rank_map_, root), .output = mine};
    if (args.root == index()) {
        check_list(*this, "a scatter", (args.to = to).size());
        check_own_block("a scatter", to[index()].size(), mine.size());
    }
    run_with_lists(*core_, *rank_map_, std::move(args), options);
}

void Group::alltoall(std::span<const Bytes> to, std::span<const std::span<std::byte>> from,
                     const CollectiveOptions& options) {
    check_list(*this, "an alltoall", to.size());
    check_buffers(*this, "an alltoall", from);
    run_with_lists(*core_, *rank_map_, {.kind = CollectiveKind::alltoall, .to = to, .from = from}, options);
}

bool Group::quiesce(Timeout timeout) {
    return run_resumably(*core_, *rank_map_, {CollectiveKind::quiesce}, {}, timeout);
}

}  // namespace weft
