#include "verbs/ud_connector.hpp"

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

namespace weft::detail::verbs {
namespace {

static_assert(std::has_unique_object_representations_v<ConnectMessage>);

constexpr std::size_t incoming_size = sizeof(ibv_grh) + sizeof(ConnectMessage);  // a UD receive always reserves a GRH

// A datagram too long for its buffer would fail the queue pair, so every receive ends in a shared buffer of the largest
// MTU.
constexpr std::size_t overflow_size = 4096;

}  // namespace

UdConnector::UdConnector(const Device& device, ibv_cq* completions, std::uint32_t depth, std::uint32_t key)
    : device_(device),
      depth_(depth),
      memory_(depth * (sizeof(ConnectMessage) + incoming_size) + overflow_size),
      registration_(device.register_memory(memory_.bytes(), Access::local)),
      addresses_(depth) {
    ibv_qp_init_attr shape{};
    shape.send_cq = shape.recv_cq = completions;
    shape.cap.max_send_wr = shape.cap.max_recv_wr = depth;
    shape.cap.max_send_sge = 1;
    shape.cap.max_recv_sge = 2;
    shape.qp_type = IBV_QPT_UD;
    pair_ = device.own(ibv_create_qp(device.domain(), &shape), "ibv_create_qp for datagrams");

    ibv_qp_attr attributes{};
    attributes.port_num = device.port().number;
    attributes.pkey_index = device.port().partition_index;
    attributes.qkey = key;
    const auto move_to = [&](ibv_qp_state state, int fields) {
        attributes.qp_state = state;
        device.check(ibv_modify_qp(pair_.get(), &attributes, IBV_QP_STATE | fields), "ibv_modify_qp for datagrams");
    };
    move_to(IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY);
    for (std::uint32_t slot = 0; slot < depth; ++slot) post_receive(slot);
    move_to(IBV_QPS_RTR, 0);
    move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

std::span<std::byte> UdConnector::outgoing(std::uint32_t slot) const noexcept {
    return memory_.bytes().subspan(slot * sizeof(ConnectMessage), sizeof(ConnectMessage));
}

std::span<std::byte> UdConnector::incoming(std::uint32_t slot) const noexcept {
    return memory_.bytes().subspan(depth_ * sizeof(ConnectMessage) + slot * incoming_size, incoming_size);
}

void UdConnector::post_receive(std::uint32_t slot) {
    std::array elements{element_of(incoming(slot), registration_.get()),
                        element_of(memory_.bytes().last(overflow_size), registration_.get())};
    ibv_recv_wr work{WorkId{WorkId::Kind::connect_in, slot}.pack(), nullptr, elements.data(), elements.size()};
    ibv_recv_wr* refused = nullptr;
    device_.check(ibv_post_recv(pair_.get(), &work, &refused), "ibv_post_recv");
}

bool UdConnector::send(const ConnectMessage& message, const Path& path, std::shared_ptr<ibv_ah> address) {
    if (addresses_[next_slot_]) return false;
    std::memcpy(outgoing(next_slot_).data(), &message, sizeof(message));
    ibv_sge element = element_of(outgoing(next_slot_), registration_.get());
    ibv_send_wr work{};
    work.wr_id = WorkId{WorkId::Kind::connect_out, next_slot_}.pack();
    work.sg_list = &element;
    work.num_sge = 1;
    work.opcode = IBV_WR_SEND;
    work.send_flags = IBV_SEND_SIGNALED;
    work.wr.ud.ah = address.get();
    work.wr.ud.remote_qpn = path.ud_pair;
    work.wr.ud.remote_qkey = path.ud_key;
    ibv_send_wr* refused = nullptr;
    device_.check(ibv_post_send(pair_.get(), &work, &refused), "ibv_post_send of a datagram");
    addresses_[next_slot_] = std::move(address);
    next_slot_ = (next_slot_ + 1) % depth_;
    return true;
}

void UdConnector::on_sent(const ibv_wc& completion) {
    addresses_[WorkId::unpack(completion.wr_id).number].reset();
    if (completion.status != IBV_WC_SUCCESS) device_.failure_of("sending a datagram", completion).throw_if_failed();
}

std::optional<ConnectMessage> UdConnector::on_received(const ibv_wc& completion) {
    if (completion.status != IBV_WC_SUCCESS) device_.failure_of("receiving a datagram", completion).throw_if_failed();
    const std::uint32_t slot = WorkId::unpack(completion.wr_id).number;
    ConnectMessage message;
    std::memcpy(&message, incoming(slot).last(sizeof(message)).data(), sizeof(message));
    post_receive(slot);
    return completion.byte_len == incoming_size ? std::optional(message) : std::nullopt;
}

}  // namespace weft::detail::verbs
