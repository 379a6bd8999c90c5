#include <weft/worker.hpp>

#include "api/posting.hpp"
#include "base/extents.hpp"

#include <algorithm>
#include <array>
#include <utility>

// The public collectives of `Group`, and `Worker::quiesce`.
namespace weft {

using detail::Awaited;
using detail::CallbackScope;
using detail::CollectiveArgs;
using detail::CollectiveKind;
using detail::fail;
using detail::WorkerCore;

namespace {

[[gnu::noinline]] void post_and_finish(WorkerCore& core, const detail::RankMap& group, CollectiveArgs&& args,
                                       const CollectiveOptions& options) {
    const auto post = [&](const Completion& chosen) {
        const detail::Post call = detail::post_now(chosen, options.timeout);
        core.use([&](detail::Engine& engine) {
            if (call.origin == detail::Origin::program) core.abandon_resumable(group.id);
            engine.modules().coll.post(group.id, std::move(args), call).throw_if_failed();
        });
    };
    detail::post_or_finish(core, "a collective with no completion", Awaited::collective, options.completion, post);
}

void run(WorkerCore& core, const detail::RankMap& group, CollectiveArgs&& args, const CollectiveOptions& options) {
    if (detail::Notifier::wanted(options.completion) || !core.run_at_once(group.id, args))
        post_and_finish(core, group, std::move(args), options);
}

/// Runs a blocking collective that another message's error may interrupt, and that the same call then resumes. This is
/// safe only for collectives that hold no memory of the caller's. Returns false if the timeout expired.
bool run_resumably(WorkerCore& core, const detail::RankMap& group, CollectiveArgs&& args,
                   std::span<std::byte> value = {}, Timeout timeout = forever) {
    CallbackScope::forbid("a collective with no completion");
    args.input = args.output = value;
    if (core.run_at_once(group.id, args)) return true;
    const std::uint32_t turns = core.turns();
    const Awaited awaited = args.kind == CollectiveKind::quiesce ? Awaited::quiescence : Awaited::collective;
    const std::shared_ptr<WorkerCore::Resumable> call = core.begin_or_resume(group.id, std::move(args));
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

std::uint32_t root_index(const Group& group, Peer root) {
    const std::optional<std::uint32_t> index = group.index_of(root);
    if (!index) fail(Code::invalid_argument, "the root, ", detail::name_of(root), ", is not a member of this group");
    return *index;
}

}  // namespace

void Group::barrier(const CollectiveOptions& options) {
    if (detail::Notifier::wanted(options.completion) || options.timeout != forever) {
        run(*core_, *rank_map_, {CollectiveKind::barrier}, options);
    } else {
        run_resumably(*core_, *rank_map_, {CollectiveKind::barrier});
    }
}

void Group::broadcast(Peer root, std::span<std::byte> data, const CollectiveOptions& options) {
    run(*core_, *rank_map_,
        {.kind = CollectiveKind::broadcast, .root = root_index(*this, root), .input = data, .output = data}, options);
}

void Group::reduce_bytes(std::optional<Peer> root, Reduce op, detail::Number number, Bytes values,
                         std::span<std::byte> result, const CollectiveOptions& options) {
    CollectiveArgs args{root ? CollectiveKind::reduce : CollectiveKind::allreduce, root ? root_index(*this, *root) : 0,
                        reduction_of(op, number), values, result};
    if ((!root || args.root == index()) && result.size() != values.size()) {
        fail(Code::invalid_argument, "a reduction has ", values.size() / number.size, " values, and room for ",
             result.size() / number.size, " results");
    }
    run(*core_, *rank_map_, std::move(args), options);
}

void Group::reduce_value(Reduce op, detail::Number number, std::span<std::byte> value) {
    run_resumably(*core_, *rank_map_, {.kind = CollectiveKind::allreduce, .reduction = reduction_of(op, number)},
                  value);
}

void Group::allgather(Bytes mine, std::span<std::byte> all, const CollectiveOptions& options) {
    if (all.size() % size() != 0 || all.size() / size() != mine.size()) {
        fail(Code::invalid_argument, "an allgather of ", mine.size(), " bytes from each of ", size(),
             " members has room for ", all.size());
    }
    run(*core_, *rank_map_, {.kind = CollectiveKind::allgather, .input = mine, .output = all}, options);
}

void Group::alltoall(std::span<const Bytes> to, std::span<const std::span<std::byte>> from,
                     const CollectiveOptions& options) {
    if (to.size() != size() || from.size() != size()) {
        fail(Code::invalid_argument, "an alltoall has lists of ", to.size(), " and ", from.size(),
             " buffers, and the group has ", size(), " members");
    }
    if (!detail::Extent::are_ascending(from) && !detail::Extents(from, detail::Extent::of).are_disjoint()) {
        fail(Code::invalid_argument, "two of the buffers into which an alltoall receives overlap");
    }
    CollectiveArgs args{.kind = CollectiveKind::alltoall, .to = to, .from = from};
    if (detail::Notifier::wanted(options.completion)) {
        struct Lists {
            std::vector<Bytes> to;
            std::vector<std::span<std::byte>> from;
        };
        const auto lists = std::make_shared<Lists>(Lists{{to.begin(), to.end()}, {from.begin(), from.end()}});
        args = {.kind = CollectiveKind::alltoall, .to = lists->to, .from = lists->from, .keep = lists};
    }
    run(*core_, *rank_map_, std::move(args), options);
}

bool Worker::quiesce(Timeout timeout) {
    return run_resumably(*core_, *rank_map_, {CollectiveKind::quiesce}, {}, timeout);
}

}  // namespace weft
