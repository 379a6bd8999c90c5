// Work requests, from their posting by either set of calls until their slots are free.

#include "objects.hpp"

#include <algorithm>
#include <cstring>

namespace standin {
namespace {

bool is_send(const Request& request) {
    return request.fields.opcode == IBV_WR_SEND || request.fields.opcode == IBV_WR_SEND_WITH_IMM;
}

bool has_flag(const Request& request, unsigned flag) {
    return (request.fields.send_flags & flag) != 0;
}

void append(std::vector<std::byte>& bytes, const void* from, std::size_t size) {
    bytes.insert(bytes.end(), static_cast<const std::byte*>(from), static_cast<const std::byte*>(from) + size);
}

void count(const QueuePair& pair, const Request& request) {
    Tally& tally = world().tally;
    if (request.fields.opcode == IBV_WR_RDMA_READ) ++tally.reads;
    if (request.fields.opcode == IBV_WR_RDMA_WRITE) ++tally.writes;
    if (!is_send(request) || !pair.connected()) return;
    ++tally.sends;
    if (has_flag(request, IBV_SEND_INLINE)) ++tally.inlined;
    if (has_flag(request, IBV_SEND_SIGNALED)) ++tally.signalled;
    if (request.fields.opcode == IBV_WR_SEND_WITH_IMM) ++tally.with_immediate;
    if (request.bytes.empty()) ++tally.empty;
}

void enqueue(QueuePair& pair, Request request) {
    const ibv_wr_opcode opcode = request.fields.opcode;
    require(pair.state() == IBV_QPS_RTS || pair.state() == IBV_QPS_ERR, "the queue pair is not ready to send");
    require(is_send(request) || (pair.connected() && (opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_RDMA_WRITE)),
            "the operation does not fit the queue pair");
    require(pair.slots.size() < pair.capacity.max_send_wr, "the send queue is full", ENOMEM);
    require(request.pieces.size() <= pair.capacity.max_send_sge, "over max_send_sge");
    if (has_flag(request, IBV_SEND_INLINE)) {
        require(opcode != IBV_WR_RDMA_READ, "a read cannot be inline");
        require(request.bytes.size() <= pair.capacity.max_inline_data, "over max_inline_data");
    }
    for (const ibv_sge& piece : request.pieces) {
        require(piece.length != 0, "some adapters take a piece of no bytes for one of 2 GiB");
        const std::byte* const memory = resolve(pair, piece, opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0);
        require(memory != nullptr, "the local key must cover the piece, with the rights that it needs");
        if (is_send(request)) append(request.bytes, memory, piece.length);
    }
    if (!pair.connected()) {
        const auto& handle = find<AddressHandle>(request.fields.wr.ud.ah);
        require(handle.handle.pd == pair.handle.qp_base.pd, "the address handle is of another domain");
        request.address = handle.address;
    }
    if (pair.signals_all) request.fields.send_flags |= IBV_SEND_SIGNALED;
    count(pair, request);
    pair.slots.push_back(std::move(request));
    const auto signalled = [](const Request& each) { return has_flag(each, IBV_SEND_SIGNALED); };
    if (pair.slots.size() == pair.capacity.max_send_wr && std::ranges::none_of(pair.slots, signalled)) {
        report("ibv_post_send", "the send queue is full of unsignalled requests, and can never drain");
    }
    run(pair);
}

int post_send(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
    *bad = list;
    return call("ibv_post_send", [&] {
        auto& pair = find<QueuePair>(qp);
        require(!pair.building, "a batch of work requests is open");
        for (; *bad != nullptr; *bad = (*bad)->next) {
            Request request;
            request.fields = **bad;
            for (const ibv_sge& piece : std::span((*bad)->sg_list, static_cast<std::size_t>((*bad)->num_sge))) {
                if (has_flag(request, IBV_SEND_INLINE)) {
                    // NOLINTNEXTLINE(performance-no-int-to-ptr): inline data needs no key
                    append(request.bytes, reinterpret_cast<const void*>(piece.addr), piece.length);
                } else {
                    request.pieces.push_back(piece);
                }
            }
            enqueue(pair, std::move(request));
        }
    });
}

void add_receives(std::deque<Receive>& queue, std::size_t depth, ibv_recv_wr*& next) {
    for (; next != nullptr; next = next->next) {
        require(queue.size() < depth, "the receive queue is full", ENOMEM);
        queue.push_back({next->wr_id, {next->sg_list, next->sg_list + next->num_sge}});
    }
}

int post_receive(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad) {
    *bad = list;
    return call("ibv_post_recv", [&] {
        auto& pair = find<QueuePair>(qp);
        require(pair.shared == nullptr && pair.state() != IBV_QPS_RESET,
                "it needs its own queue, and to be past RESET");
        add_receives(pair.receives, pair.capacity.max_recv_wr, *bad);
        if (pair.state() == IBV_QPS_ERR) break_pair(pair);
        run_waiting();
    });
}

int post_shared_receive(ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** bad) {
    *bad = list;
    return call("ibv_post_srq_recv", [&] {
        auto& shared = find<SharedQueue>(srq);
        add_receives(shared.receives, shared.depth, *bad);
        run_waiting();
    });
}

void start_batch(ibv_qp_ex* qp) {
    call("ibv_wr_start", [&] {
        auto& pair = find<QueuePair>(qp);
        require(!pair.building, "a batch of work requests is open");
        pair.building.emplace();
    });
}

void build(ibv_qp_ex* qp, std::uint64_t operation, ibv_wr_opcode opcode, std::uint32_t word, std::uint64_t address) {
    call("ibv_wr_build", [&] {
        auto& pair = find<QueuePair>(qp);
        require(pair.building.has_value(), "no batch is open");
        require((pair.extended_operations & operation) != 0, "the operation was not in send_ops_flags");
        ibv_send_wr& fields = pair.building->emplace_back().fields;
        fields.wr_id = qp->wr_id;
        fields.send_flags = qp->wr_flags & ~static_cast<unsigned>(IBV_SEND_INLINE);
        fields.opcode = opcode;
        fields.imm_data = word;
        fields.wr.rdma = {address, word};
    });
}

template <class Fill>
void set_data(ibv_qp_ex* qp, Fill fill) {
    call("ibv_wr_set", [&] {
        auto& pair = find<QueuePair>(qp);
        require(pair.building && !pair.building->empty(), "it must follow the call that names the operation");
        require(!std::exchange(pair.building->back().has_data, true), "a request's data is set once");
        fill(pair.building->back());
    });
}

void set_pieces(ibv_qp_ex* qp, std::size_t count, const ibv_sge* pieces) {
    set_data(qp, [&](Request& request) { request.pieces.assign(pieces, pieces + count); });
}

void set_inline(ibv_qp_ex* qp, void* bytes, std::size_t size) {
    set_data(qp, [&](Request& request) {
        request.fields.send_flags |= IBV_SEND_INLINE;
        append(request.bytes, bytes, size);
    });
}

int complete_batch(ibv_qp_ex* qp) {
    std::optional<std::vector<Request>> batch;  // closed even if the call is refused
    call("ibv_wr_close", [&] { batch = std::exchange(find<QueuePair>(qp).building, std::nullopt); });
    return call("ibv_wr_complete", [&] {
        require(batch.has_value(), "no batch is open");
        for (Request& request : *batch) {
            require(request.has_data, "a request's data must be set, even if there is none");
            enqueue(find<QueuePair>(qp), std::move(request));
        }
    });
}

bool is_unchanged(const QueuePair& pair, const Request& request) {
    const std::byte* posted = request.bytes.data();
    for (const ibv_sge& piece : request.pieces) {
        const std::byte* const memory = resolve(pair, piece, 0);
        if (memory == nullptr || (is_send(request) && std::memcmp(memory, posted, piece.length) != 0)) return false;
        if (is_send(request)) posted += piece.length;
    }
    return true;
}

}  // namespace

void offer_posting_calls(Context& context) {
    ibv_context_ops& calls = context.handle.context.ops;
    calls.post_send = post_send;
    calls.post_recv = post_receive;
    calls.post_srq_recv = post_shared_receive;
}

void offer_extended_posting(QueuePair& pair) {
    ibv_qp_ex& calls = pair.handle;
    calls.wr_start = start_batch;
    calls.wr_send = [](ibv_qp_ex* qp) { build(qp, IBV_QP_EX_WITH_SEND, IBV_WR_SEND, 0, 0); };
    calls.wr_send_imm = [](ibv_qp_ex* qp, __be32 immediate) {
        build(qp, IBV_QP_EX_WITH_SEND_WITH_IMM, IBV_WR_SEND_WITH_IMM, immediate, 0);
    };
    calls.wr_rdma_read = [](ibv_qp_ex* qp, std::uint32_t key, std::uint64_t address) {
        build(qp, IBV_QP_EX_WITH_RDMA_READ, IBV_WR_RDMA_READ, key, address);
    };
    calls.wr_rdma_write = [](ibv_qp_ex* qp, std::uint32_t key, std::uint64_t address) {
        build(qp, IBV_QP_EX_WITH_RDMA_WRITE, IBV_WR_RDMA_WRITE, key, address);
    };
    calls.wr_set_sge = [](ibv_qp_ex* qp, std::uint32_t key, std::uint64_t address, std::uint32_t length) {
        const ibv_sge piece{address, length, key};
        set_pieces(qp, 1, &piece);
    };
    calls.wr_set_sge_list = set_pieces;
    calls.wr_set_inline_data = set_inline;
    calls.wr_complete = complete_batch;
}

// An adapter may read a request's memory again, to repeat it, at any time before its completion.
void free_slots(QueuePair& pair, const Completion& completion) {
    for (; pair.freed < completion.frees; ++pair.freed) {
        if (pair.state() == IBV_QPS_RTS && !is_unchanged(pair, pair.slots.front())) {
            report("ibv_post_send", "a request's memory was changed or deregistered before its completion");
        }
        pair.slots.pop_front();
    }
}

}  // namespace standin
