// Queue pairs and their states, shared receive queues, and address handles.

#include "objects.hpp"

#include <algorithm>
#include <array>

namespace standin {
namespace {

struct Transition {
    ibv_qp_type type;
    ibv_qp_state from;
    ibv_qp_state to;
    int required;
    int optional;
};

constexpr std::array<Transition, 6> transitions{{
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
     IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY},
}};

void check_transition(const QueuePair& pair, ibv_qp_state to, int mask) {
    const auto* const found = std::ranges::find_if(transitions, [&](const Transition& each) {
        return each.type == pair.handle.qp_base.qp_type && each.from == pair.state() && each.to == to;
    });
    require(found != transitions.end(), "the states are RESET, INIT, RTR and RTS, in that order");
    require((mask & ~found->optional) == (found->required | IBV_QP_STATE), "the mask must fit the change of state");
}

void check_address(const Device& device, const ibv_ah_attr& address) {
    const Port& port = port_of(device, address.port_num);
    require(address.sl < 16, "a service level has 4 bits");
    require(port.lid == 0 || address.dlid != 0, "InfiniBand needs a LID");
    require(port.lid != 0 || address.is_global != 0, "RoCE needs a global route");
    if (address.is_global == 0) return;
    const std::size_t index = address.grh.sgid_index;
    require(index < port.gids.size() && !port.gids[index].address.empty(), "the source GID must be in the table");
    require(is_ipv4(parse(port.gids[index])) == is_ipv4(address.grh.dgid), "the GIDs must be of one family");
    require(address.grh.flow_label < 1U << 20U, "a flow label has 20 bits");
}

ibv_qp_attr merged(ibv_qp_attr set, const ibv_qp_attr& given, int mask) {
    const auto take = [&](int bit, auto member) {
        if ((mask & bit) != 0) set.*member = given.*member;
    };
    take(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
    take(IBV_QP_PORT, &ibv_qp_attr::port_num);
    take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
    take(IBV_QP_QKEY, &ibv_qp_attr::qkey);
    take(IBV_QP_AV, &ibv_qp_attr::ah_attr);
    take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
    take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
    take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
    take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
    take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
    take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
    take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
    take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
    take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
    take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
    return set;
}

void modify(QueuePair& pair, const ibv_qp_attr& given, int mask) {
    check_transition(pair, given.qp_state, mask);
    const ibv_qp_attr set = merged(pair.set, given, mask);
    const Device& device = pair.device();
    const Port& port = port_of(device, set.port_num);
    require(set.pkey_index < port.partition_keys.size(), "the partition key must be in the table");
    require(set.qkey >> 31U == 0, "a queue key with its top bit set needs privileges", EPERM);
    require(std::max({set.rq_psn, set.sq_psn, set.dest_qp_num}) < 1U << 24U, "these numbers have 24 bits");
    require(std::max(set.max_rd_atomic, set.max_dest_rd_atomic) <= device.is.limits.reads, "too many reads at once");
    require(std::max(set.timeout, set.min_rnr_timer) < 32 && std::max(set.retry_cnt, set.rnr_retry) < 8,
            "timers have 5 bits, and counts 3");
    if ((mask & IBV_QP_AV) != 0) {
        check_address(device, set.ah_attr);
        require(set.ah_attr.port_num == set.port_num, "the path must leave by the queue pair's port");
        require(set.path_mtu >= IBV_MTU_256 && set.path_mtu <= port.mtu, "the MTU must be within the port's");
        world().tally.paths.push_back(
            {device.is.name, set.ah_attr, true, set.path_mtu, port.partition_keys[set.pkey_index]});
    }
    pair.set = set;
    pair.handle.qp_base.state = given.qp_state;
}

template <class Wanted>
QueuePair& create_pair(ibv_pd* pd, const Wanted& wanted) {
    auto& domain = find<Domain>(pd);
    auto& sends = find<CompletionQueue>(wanted.send_cq);
    auto& receives = find<CompletionQueue>(wanted.recv_cq);
    SharedQueue* const shared = wanted.srq != nullptr ? &find<SharedQueue>(wanted.srq) : nullptr;
    Device& device = *domain.context->device;
    const ibv_qp_cap& capacity = wanted.cap;
    require(wanted.qp_type == IBV_QPT_RC || wanted.qp_type == IBV_QPT_UD, "only RC and UD are offered");
    require(std::max(capacity.max_send_wr, capacity.max_recv_wr) <= device.is.limits.queue_depth, "over max_qp_wr");
    require(std::max(capacity.max_send_sge, capacity.max_recv_sge) <= most_pieces, "over max_sge");
    if (capacity.max_inline_data > device.is.limits.inline_bytes) throw Refusal(EINVAL);  // no query gives the limit
    const bool stamped = ((sends.fields | receives.fields) & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP) != 0;
    if (stamped && device.is.clock->real_time_only) throw Refusal(EOPNOTSUPP);

    auto& pair = add<QueuePair>({&domain, &sends, &receives, shared});
    pair.capacity = capacity;
    pair.signals_all = wanted.sq_sig_all != 0;
    pair.send_queue = &sends;
    pair.receive_queue = &receives;
    pair.shared = shared;
    ibv_qp& handle = pair.handle.qp_base;
    handle.context = pd->context;
    handle.qp_context = wanted.qp_context;
    handle.pd = pd;
    handle.send_cq = wanted.send_cq;
    handle.recv_cq = wanted.recv_cq;
    handle.srq = wanted.srq;
    handle.qp_num = device.next_pair++;
    handle.qp_type = wanted.qp_type;
    device.pairs[handle.qp_num] = &pair;
    return pair;
}

}  // namespace

ibv_qp* create_extended_pair(ibv_context* /*context*/, ibv_qp_init_attr_ex* wanted) {
    return create("ibv_create_qp_ex", [&] {
        require(wanted->comp_mask == (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
                "comp_mask must name the domain and the operations");
        QueuePair& pair = create_pair(wanted->pd, *wanted);
        pair.extended_operations = wanted->send_ops_flags;
        offer_extended_posting(pair);
        return &pair.handle.qp_base;
    });
}

}  // namespace standin

using namespace standin;

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    return create("ibv_create_qp", [&] { return &create_pair(pd, *qp_init_attr).handle.qp_base; });
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
    return create("ibv_qp_to_qp_ex", [&] {
        auto& pair = find<QueuePair>(qp);
        return pair.extended_operations != 0 ? &pair.handle : nullptr;
    });
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    return call("ibv_modify_qp", [&] {
        auto& pair = find<QueuePair>(qp);
        if (attr_mask == IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR) {
            require(pair.state() != IBV_QPS_RESET, "there is no way from RESET to ERR");
            break_pair(pair);
        } else {
            modify(pair, *attr, attr_mask);
        }
        run_waiting();
    });
}

int ibv_destroy_qp(ibv_qp* qp) {
    return call("ibv_destroy_qp", [&] {
        auto& pair = find<QueuePair>(qp);
        require(!pair.building, "a batch of work requests is open");
        require(pair.context->open_polls == 0, "mlx5 takes the lock that an open poll holds");
        const std::unique_ptr<Object> removed = remove(qp);
        for (CompletionQueue* queue : {pair.send_queue, pair.receive_queue}) {
            const auto is_own = [&](const Completion& completion) { return completion.pair == &pair; };
            if (pair.device().is.purges) std::erase_if(queue->entries, is_own);
            for (Completion& completion : queue->entries) {
                if (is_own(completion)) completion.pair = nullptr;
            }
        }
        pair.device().pairs.erase(qp->qp_num);
        world().waiting.erase(&pair);
        run_waiting();
    });
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
    return create("ibv_create_srq", [&] {
        auto& domain = find<Domain>(pd);
        const ibv_srq_attr& wanted = srq_init_attr->attr;
        require(wanted.max_wr >= 1 && wanted.max_wr <= domain.context->device->is.limits.shared_depth,
                "the depth must be from 1 to max_srq_wr");
        require(wanted.max_sge >= 1 && wanted.max_sge <= most_pieces, "the pieces must be from 1 to max_srq_sge");
        auto& shared = add<SharedQueue>({&domain});
        shared.depth = wanted.max_wr;
        shared.handle.context = pd->context;
        shared.handle.srq_context = srq_init_attr->srq_context;
        shared.handle.pd = pd;
        return &shared.handle;
    });
}

int ibv_destroy_srq(ibv_srq* srq) {
    return call("ibv_destroy_srq", [&] { remove(srq); });
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
    return create("ibv_create_ah", [&] {
        auto& domain = find<Domain>(pd);
        check_address(*domain.context->device, *attr);
        auto& made = add<AddressHandle>({&domain});
        made.handle = {pd->context, pd, 0};
        made.address = *attr;
        world().tally.paths.push_back({domain.context->device->is.name, *attr});
        return &made.handle;
    });
}

int ibv_destroy_ah(ibv_ah* ah) {
    return call("ibv_destroy_ah", [&] { remove(ah); });
}
