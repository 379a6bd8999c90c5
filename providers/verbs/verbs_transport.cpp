#include "verbs/verbs_transport.hpp"

#include "base/quantity.hpp"
#include "base/text.hpp"
#include "verbs/backend.hpp"

#include <endian.h>

#include <algorithm>
#include <utility>

namespace weft::detail::verbs {
namespace {

constexpr std::size_t max_connect_messages = 128;
constexpr std::size_t least_requests = 3072;

// Checking for asynchronous events takes a system call, so it is not done in every poll.
constexpr std::chrono::milliseconds between_event_checks{10};

Handle<ibv_srq> make_receive_queue(const Device& device, std::size_t depth) {
    ibv_srq_init_attr attributes{};
    attributes.attr.max_wr = static_cast<std::uint32_t>(depth);
    attributes.attr.max_sge = 1;
    return device.own(ibv_create_srq(device.domain(), &attributes), "ibv_create_srq");
}

bool is_of_queue_pair(ibv_event_type type) noexcept {
    return type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR ||
           type == IBV_EVENT_QP_LAST_WQE_REACHED;
}

}  // namespace

VerbsTransport::Room::Room(const ibv_device_attr& limits, const TransportOptions& options) {
    const auto entries = static_cast<std::size_t>(limits.max_cqe);
    receives = std::min({options.buffer_count * options.buffer_size / options.frame_limit,
                         static_cast<std::size_t>(limits.max_srq_wr), entries / 4});
    connect_messages = std::min({max_connect_messages, static_cast<std::size_t>(limits.max_qp_wr), entries / 8});
    requests = std::min(least_requests + 2 * options.peers, entries - receives - 2 * connect_messages);
}

VerbsTransport::VerbsTransport(const Port& port, const Settings& resolved, const TransportOptions& options, Log log)
    : device_(port, resolved),
      cache_(options, [this](Bytes memory, Access access) { return device_.register_memory(memory, access); }),
      room_(device_.limits(), options),
      ring_(options, {.multi_receive = false, .max_posted = room_.receives}),
      ring_registration_(device_.register_memory(ring_.memory(), Access::local)),
      completions_(device_, room_.receives + 2 * room_.connect_messages + room_.requests, options),
      receives_(make_receive_queue(device_, room_.receives)),
      resources_(device_, completions_.get(), receives_.get(), room_.requests,
                 options.rma && device_.limits().max_qp_init_rd_atom > 0 && port.address.head.reads_served > 0),
      info_{.provider = std::string(provider_name),
            .fabric = concat(port.address.head.infiniband != 0 ? "InfiniBand" : "RoCE", " port ", int{port.number}),
            .domain = port.device,
            .multi_receive = false,
            .cq_data = options.cq_data,
            .rma = resources_.rma,
            .wait_descriptor = options.wait_descriptor,
            .frame_limit = options.frame_limit,
            .inject_limit = resources_.inline_limit,
            .rma_limit = std::min<std::size_t>(port.largest_message, gibibyte),
            .timestamps = completions_.time_source()},
      log_(log),
      most_pairs_(options.job.remote_peers * options.job.workers_on_host) {
    if (port.largest_message < options.frame_limit) {
        fail(Code::no_provider, port.name(), " carries messages of at most ", port.largest_message,
             " bytes. Set WEFT_FRAME_LIMIT to that or less.");
    }
    peers_.emplace(resources_, static_cast<std::uint32_t>(room_.connect_messages), log);
    post_buffers().throw_if_failed();
    if (!options.wait_descriptor) return;
    epoll_.emplace(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    watch_descriptor(epoll_->get(), completions_.descriptor(), EPOLLIN);
    watch_descriptor(epoll_->get(), device_.context()->async_fd, EPOLLIN);
}

std::vector<std::string> VerbsTransport::cautions() const {
    if (std::cmp_less(most_pairs_, device_.limits().max_qp)) return {};
    return {concat("each pair of workers that talk takes a queue pair, which may be ", most_pairs_,
                   " on this host, but ", printable(device_.port().device), " allows ", device_.limits().max_qp, '.')};
}

void VerbsTransport::add_peer(PeerIndex peer, const Address& address, const Route& /*route*/, ConnectionIds ids) {
    if (!peers_) fail(Code::closed, "the transport has been shut down");
    peers_->add(peer, address, ids);
}

Status VerbsTransport::send(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) {
    if (Status status = check_outgoing_frame(frame, info_.frame_limit); !status.done()) return status;
    const bool injected = frame.may_inject && frame.acknowledged == nullptr && frame.bytes.size() <= info_.inject_limit;
    return post(peer, {.opcode = frame.cq_data ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
                       .local = element_of(frame.bytes, frame.registration),
                       .immediate = frame.cq_data.value_or(0),
                       .operation = injected ? nullptr : &operation,
                       .acknowledged = frame.acknowledged});
}

Status VerbsTransport::read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into,
                            const Registration* registration, TransportRequest& operation) {
    return transfer(peer, IBV_WR_RDMA_READ, from, into, registration, operation);
}

// Later frames use the same queue pair, so they cannot overtake the write.
Status VerbsTransport::write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                             TransportRequest& operation) {
    return transfer(peer, IBV_WR_RDMA_WRITE, to, from, registration, operation);
}

Status VerbsTransport::transfer(PeerIndex peer, ibv_wr_opcode opcode, RemoteMemory remote, Bytes local,
                                const Registration* registration, TransportRequest& operation) {
    if (local.size() > info_.rma_limit) [[unlikely]] {
        return failure(Code::invalid_argument, "a transfer of ", local.size(), " bytes is over the limit of ",
                       info_.rma_limit);
    }
    return post(
        peer, {.opcode = opcode, .local = element_of(local, registration), .remote = remote, .operation = &operation});
}

Status VerbsTransport::post_buffers() {
    int error = 0;
    ring_.refill([&](const ReceiveRing::Buffer& buffer) {
        ibv_sge element = element_of(buffer.memory, ring_registration_.get());
        ibv_recv_wr work{WorkId{WorkId::Kind::frame_in, buffer.index}.pack(), nullptr, &element, 1};
        ibv_recv_wr* refused = nullptr;
        error = ibv_post_srq_recv(receives_.get(), &work, &refused);
        return error == 0;
    });
    return error == 0 ? Status() : device_.failure_of("ibv_post_srq_recv", error);
}

std::size_t VerbsTransport::poll(TransportEvents& listener) {
    if (!peers_) return 0;
    const Time began = coarse_now();
    const std::size_t batch = completions_.fill();
    std::size_t events = 0;
    for (; events < batch; ++events) {
        const std::optional<CompletionQueue::Entry> entry = completions_.take();
        if (!entry) break;
        complete(entry->completion, entry->time, listener);
    }

    if (const Status status = post_buffers(); status.failed()) peers_->fail_all(status, listener);
    if (completions_.health().failed()) peers_->fail_all(completions_.health(), listener);
    if (NicClock* const clock = completions_.clock()) {
        if (const Status fault = clock->take_fault(); fault.failed()) listener.on_error(fault);
    }
    // After a sleep, an empty batch may mean that an asynchronous event caused the wake-up.
    if (began >= next_event_check_ || (batch == 0 && may_have_slept_)) [[unlikely]] {
        next_event_check_ = began + between_event_checks;
        may_have_slept_ = false;
        if (batch < CompletionQueue::batch_size) events += peers_->reap(began);
        events += take_events(listener);
    }
    return events;
}

void VerbsTransport::complete(const ibv_wc& completion, std::optional<Time> time, TransportEvents& listener) {
    if (completion.status == IBV_WC_WR_FLUSH_ERR) [[unlikely]] {
        take_events(listener);  // one of them may say why
    }
    switch (WorkId::unpack(completion.wr_id).kind) {
        case WorkId::Kind::frame_in: receive(completion, time, listener); break;
        case WorkId::Kind::work_out: peers_->on_work_completion(completion, time, listener); break;
        case WorkId::Kind::connect_in:
        case WorkId::Kind::connect_out: peers_->on_ud_completion(completion, listener); break;
    }
}

void VerbsTransport::receive(const ibv_wc& completion, std::optional<Time> time, TransportEvents& listener) {
    ReceiveRing::Buffer& buffer = ring_[WorkId::unpack(completion.wr_id).number];
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
        ring_.damage(buffer);
        peers_->on_pair_error(completion.qp_num, device_.failure_of("a receive", completion), listener);
    } else if (completion.byte_len == 0) [[unlikely]] {
        ring_.release(buffer);
        peers_->on_empty_send(completion.qp_num);
    } else {
        const bool has_data = (completion.wc_flags & IBV_WC_WITH_IMM) != 0;
        ring_.deliver(buffer, nullptr, completion.byte_len,
                      has_data ? std::optional(be32toh(completion.imm_data)) : std::nullopt, listener, time);
    }
}

// Each event is acknowledged before it is acted on, because its object cannot be destroyed until then.
std::size_t VerbsTransport::take_events(TransportEvents& listener) {
    std::size_t count = 0;
    for (ibv_async_event event{}; ibv_get_async_event(device_.context(), &event) == 0; ++count) {
        const ibv_event_type type = event.event_type;
        const std::uint32_t subject =
            is_of_queue_pair(type) ? event.element.qp->qp_num : static_cast<std::uint32_t>(event.element.port_num);
        ibv_ack_async_event(&event);
        on_event(type, subject, listener);
    }
    return count;
}

// The subject is the number of a queue pair or of a port.
void VerbsTransport::on_event(ibv_event_type type, std::uint32_t subject, TransportEvents& listener) {
    const auto cause = [&] {
        return failure(Code::transport_error, device_.port().name(), " reports: ", ibv_event_type_str(type));
    };
    switch (type) {
        case IBV_EVENT_QP_LAST_WQE_REACHED: peers_->on_last_receive(subject); break;
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR: peers_->on_pair_error(subject, cause(), listener); break;
        case IBV_EVENT_CQ_ERR:
        case IBV_EVENT_SRQ_ERR:
        case IBV_EVENT_DEVICE_FATAL: peers_->fail_all(cause(), listener); break;
        case IBV_EVENT_PORT_ERR:
            if (subject == device_.port().number)
                log_.warn(cause().message(), ". Peers fail unless it is back within 8 s.");
            break;
        case IBV_EVENT_LID_CHANGE:
            if (subject == device_.port().number) listener.on_error(cause());
            break;
        default: break;  // the other events are informational
    }
}

bool VerbsTransport::arm() {
    may_have_slept_ = info_.wait_descriptor;
    return !peers_ || completions_.arm();
}

Time VerbsTransport::now() noexcept {
    NicClock* const clock = completions_.clock();
    return clock != nullptr ? clock->now() : Transport::now();
}

}  // namespace weft::detail::verbs
