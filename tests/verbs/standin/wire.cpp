// Carries work requests out, as soon as they can be. What real adapters would find after their retries is found at
// once.

#include "objects.hpp"

#include <algorithm>
#include <cstring>

namespace standin {
namespace {

constexpr std::size_t route_header = 40;

bool same(const ibv_gid& left, const ibv_gid& right) {
    return std::memcmp(left.raw, right.raw, sizeof left.raw) == 0;
}

std::size_t bytes_of(ibv_mtu mtu) {
    return std::size_t{128} << static_cast<unsigned>(mtu);
}

std::size_t total(const std::vector<ibv_sge>& pieces) {
    std::size_t size = 0;
    for (const ibv_sge& piece : pieces) size += piece.length;
    return size;
}

const Port& port_of(const QueuePair& pair) {
    return port_of(pair.device(), pair.set.port_num);
}

bool leads_to(const Port& from, const ibv_ah_attr& address, const Port& to) {
    if (!from.active || !to.active || (from.lid == 0) != (to.lid == 0)) return false;
    if (from.lid != 0) return address.dlid == to.lid && from.segment == to.segment;
    const Gid& source = from.gids[address.grh.sgid_index];
    const bool routable = source.type == IBV_GID_TYPE_ROCE_V2 && !source.address.starts_with("fe80:");
    if (from.segment != to.segment && (!routable || address.grh.hop_limit < 2)) return false;
    return std::ranges::any_of(
        to.gids, [&](const Gid& gid) { return gid.type == source.type && same(parse(gid), address.grh.dgid); });
}

/// Of two limited members of a partition, neither hears the other.
bool share_partition(const QueuePair& left, const QueuePair& right) {
    const unsigned ours = port_of(left).partition_keys[left.set.pkey_index];
    const unsigned theirs = port_of(right).partition_keys[right.set.pkey_index];
    return ((ours ^ theirs) & 0x7fffU) == 0 && ((ours | theirs) & 0x8000U) != 0;
}

QueuePair* receiver(const QueuePair& from, const ibv_ah_attr& address, std::uint32_t number) {
    for (const Device& device : world().devices) {
        const auto found = device.pairs.find(number);
        if (found == device.pairs.end()) continue;
        QueuePair& to = *found->second;
        const bool listens = to.state() == IBV_QPS_RTR || to.state() == IBV_QPS_RTS;
        if (listens && to.connected() == from.connected() && leads_to(port_of(from), address, port_of(to)) &&
            share_partition(from, to)) {
            return &to;
        }
    }
    return nullptr;
}

QueuePair* other_end(const QueuePair& from) {
    QueuePair* const to = receiver(from, from.set.ah_attr, from.set.dest_qp_num);
    if (to == nullptr || to->set.dest_qp_num != from.handle.qp_base.qp_num || to->set.rq_psn != from.set.sq_psn ||
        !leads_to(port_of(*to), to->set.ah_attr, port_of(from))) {
        return nullptr;
    }
    if (port_of(from).lid != 0) return to;
    const Gid& ours = port_of(from).gids[from.set.ah_attr.grh.sgid_index];
    const Gid& theirs = port_of(*to).gids[to->set.ah_attr.grh.sgid_index];
    return ours.type == theirs.type && same(parse(ours), to->set.ah_attr.grh.dgid) ? to : nullptr;
}

std::deque<Receive>& receives_of(QueuePair& pair) {
    return pair.shared != nullptr ? pair.shared->receives : pair.receives;
}

ibv_wc_status scatter(const QueuePair& pair, const std::vector<ibv_sge>& pieces, std::span<const std::byte> bytes) {
    if (bytes.size() > total(pieces)) return IBV_WC_LOC_LEN_ERR;
    for (const ibv_sge& piece : pieces) {
        const std::size_t size = std::min<std::size_t>(piece.length, bytes.size());
        if (size == 0) continue;
        std::byte* const memory = resolve(pair, piece, IBV_ACCESS_LOCAL_WRITE);
        if (memory == nullptr) return IBV_WC_LOC_PROT_ERR;
        std::memmove(memory, bytes.data(), size);
        bytes = bytes.subspan(size);
    }
    return IBV_WC_SUCCESS;
}

bool deliver(const QueuePair& from, const Request& request, std::span<const std::byte> bytes, QueuePair& to) {
    const Receive receive = std::move(receives_of(to).front());
    receives_of(to).pop_front();
    ibv_wc fields{};
    fields.wr_id = receive.id;
    fields.status = scatter(to, receive.pieces, bytes);
    fields.opcode = IBV_WC_RECV;
    fields.byte_len = static_cast<std::uint32_t>(bytes.size());
    fields.src_qp = from.handle.qp_base.qp_num;
    if (request.address.is_global != 0) fields.wc_flags |= IBV_WC_GRH;
    if (request.fields.opcode == IBV_WR_SEND_WITH_IMM) {
        fields.wc_flags |= IBV_WC_WITH_IMM;
        fields.imm_data = request.fields.imm_data;
    }
    complete(*to.receive_queue, {fields, &to});
    if (fields.status != IBV_WC_SUCCESS) break_pair(to);
    return fields.status == IBV_WC_SUCCESS;
}

ibv_wc_status send_datagram(const QueuePair& from, const Request& request) {
    if (request.bytes.size() > bytes_of(port_of(from).mtu)) return IBV_WC_LOC_LEN_ERR;
    const std::size_t number = world().tally.datagrams++;
    std::vector<std::byte> packet(route_header + request.bytes.size(), std::byte{0xee});
    std::ranges::copy(request.bytes, packet.begin() + route_header);
    for (int copies = world().copies ? world().copies(number) : 1; copies > 0; --copies) {
        QueuePair* const to = receiver(from, request.address, request.fields.wr.ud.remote_qpn);
        if (to == nullptr || to->set.qkey != request.fields.wr.ud.remote_qkey ||
            request.bytes.size() > bytes_of(port_of(*to).mtu)) {
            continue;
        }
        if (!receives_of(*to).empty()) deliver(from, request, packet, *to);
    }
    return IBV_WC_SUCCESS;
}

ibv_wc_status access_memory(const QueuePair& from, const Request& request, std::uint32_t size, QueuePair& to) {
    const bool reads = request.fields.opcode == IBV_WR_RDMA_READ;
    const unsigned right = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    if (reads && (from.set.max_rd_atomic == 0 || from.set.max_rd_atomic > to.set.max_dest_rd_atomic)) {
        return IBV_WC_REM_INV_REQ_ERR;
    }
    if (size == 0) return IBV_WC_SUCCESS;
    std::byte* remote = resolve(to, {request.fields.wr.rdma.remote_addr, size, request.fields.wr.rdma.rkey}, right);
    if (remote == nullptr || (to.set.qp_access_flags & right) == 0) {
        post_event(to, IBV_EVENT_QP_ACCESS_ERR);
        break_pair(to);
        return IBV_WC_REM_ACCESS_ERR;
    }
    if (reads) return scatter(from, request.pieces, {remote, size});
    std::ranges::copy(request.bytes, remote);
    for (const ibv_sge& piece : request.pieces) {
        const std::byte* const memory = resolve(from, piece, 0);
        if (memory == nullptr) return IBV_WC_LOC_PROT_ERR;
        std::memmove(remote, memory, piece.length);
        remote += piece.length;
    }
    return IBV_WC_SUCCESS;
}

/// Empty if it must wait.
std::optional<ibv_wc_status> send_connected(const QueuePair& from, const Request& request) {
    const std::size_t size = request.pieces.empty() ? request.bytes.size() : total(request.pieces);
    if (size > from.device().is.limits.message_bytes) return IBV_WC_LOC_LEN_ERR;
    QueuePair* const to = other_end(from);
    // Ends that disagree on the MTU pass only what fits into one packet of the smaller.
    if (to == nullptr ||
        (to->set.path_mtu != from.set.path_mtu && size > bytes_of(std::min(to->set.path_mtu, from.set.path_mtu)))) {
        return IBV_WC_RETRY_EXC_ERR;
    }
    if (!std::exchange(to->has_heard, true) && to->state() == IBV_QPS_RTR) post_event(*to, IBV_EVENT_COMM_EST);
    if (request.fields.opcode == IBV_WR_RDMA_READ || request.fields.opcode == IBV_WR_RDMA_WRITE) {
        return access_memory(from, request, static_cast<std::uint32_t>(size), *to);
    }
    if (receives_of(*to).empty()) {
        ++world().tally.not_ready;
        return from.set.rnr_retry == 7 ? std::nullopt : std::optional(IBV_WC_RNR_RETRY_EXC_ERR);
    }
    return deliver(from, request, request.bytes, *to) ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR;
}

void end_next(QueuePair& pair, ibv_wc_status status, std::uint32_t vendor_error) {
    const Request& request = pair.slots[pair.executed++ - pair.freed];
    if (status == IBV_WC_SUCCESS && (request.fields.send_flags & IBV_SEND_SIGNALED) == 0) return;
    ibv_wc fields{};
    fields.wr_id = request.fields.wr_id;
    fields.status = status;
    fields.vendor_err = vendor_error;
    if (request.fields.opcode == IBV_WR_RDMA_READ) fields.opcode = IBV_WC_RDMA_READ;
    if (request.fields.opcode == IBV_WR_RDMA_WRITE) fields.opcode = IBV_WC_RDMA_WRITE;
    complete(*pair.send_queue, {fields, &pair, pair.executed});
}

bool has_work(const QueuePair& pair) {
    return pair.executed < pair.freed + pair.slots.size();
}

void flush(QueuePair& pair) {
    while (has_work(pair)) end_next(pair, IBV_WC_WR_FLUSH_ERR, 0);
}

void fail(QueuePair& pair, ibv_wc_status status, std::uint32_t vendor_error) {
    if (has_work(pair)) end_next(pair, status, vendor_error);  // one that is its own peer has been flushed
    break_pair(pair);
}

}  // namespace

void run(QueuePair& pair) {
    if (pair.state() == IBV_QPS_ERR) flush(pair);
    while (has_work(pair)) {
        const Request& request = pair.slots[pair.executed - pair.freed];
        std::optional<ibv_wc_status> status;
        if (!pair.connected()) {
            status = send_datagram(pair, request);
        } else if (const auto doom = std::exchange(pair.device().doom, std::nullopt)) {
            fail(pair, doom->first, doom->second);
            return;
        } else if (!world().held) {
            status = send_connected(pair, request);
        }
        if (!status) {
            world().waiting.insert(&pair);
            return;
        }
        if (*status != IBV_WC_SUCCESS) {
            fail(pair, *status, 0x80U + *status);
        } else if (has_work(pair)) {
            end_next(pair, *status, 0);
        }
    }
}

void run_waiting() {
    for (QueuePair* pair : std::exchange(world().waiting, {})) run(*pair);
}

void break_pair(QueuePair& pair) {
    const bool was_sound = std::exchange(pair.handle.qp_base.state, IBV_QPS_ERR) != IBV_QPS_ERR;
    flush(pair);
    for (const Receive& receive : std::exchange(pair.receives, {})) {
        ibv_wc fields{};
        fields.wr_id = receive.id;
        fields.status = IBV_WC_WR_FLUSH_ERR;
        fields.opcode = IBV_WC_RECV;
        complete(*pair.receive_queue, {fields, &pair});
    }
    if (was_sound && pair.shared != nullptr) post_event(pair, IBV_EVENT_QP_LAST_WQE_REACHED);
}

}  // namespace standin
