#include "ofi/ofi_transport.hpp"

#include "base/pages.hpp"
#include "base/quantity.hpp"
#include "base/resource_limits.hpp"
#include "ofi/diagnosis.hpp"

#include <rdma/fi_rma.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <utility>

namespace weft::detail::ofi {
namespace {

static_assert(sizeof(TransportRequest::Context::scratch) >= sizeof(fi_context2));

constexpr unsigned polls_between_events = 64;  // reading the event queue takes a lock

void* descriptor_of(const Registration* registration) noexcept {
    return registration != nullptr ? registration->descriptor : nullptr;
}

TransportRequest& operation_of(void* context) noexcept {
    return *static_cast<TransportRequest::Context*>(context)->operation;
}

std::string_view kind_of_operation(std::uint64_t flags) noexcept {
    if ((flags & FI_RMA) != 0) return (flags & FI_WRITE) != 0 ? "an RMA write" : "an RMA read";
    return (flags & FI_SEND) != 0 ? "a send" : "an operation";
}

TransportOptions for_ring(TransportOptions options, const Endpoint& objects) noexcept {
    options.frame_limit = objects.largest_frame;
    options.opens_on_demand = !objects.endpoint;
    return options;
}

}  // namespace

OfiTransport::OfiTransport(const fi_info& entry, const TransportOptions& options, std::string_view job_name)
    : objects_(entry, options, job_name),
      ring_(for_ring(options, objects_),
            {objects_.features.multi_receive, objects_.quirks.release_comes_last, entry.rx_attr->size,
             [this](Bytes memory) { return registrar_.register_memory(memory, Access::local); }}),
      ring_registration_(OfiTransport::register_memory(ring_.memory(), Access::local)),
      reuses_registrations_(options.reuses_registrations),
      most_sockets_(objects_.quirks.uses_sockets ? options.job.remote_peers * options.job.endpoints_in_process : 0),
      confirms_writes_(!objects_.quirks.writes_land_first && (objects_.info->tx_attr->msg_order & FI_ORDER_SAW) == 0) {
    // Two workers that connect to each other at once have two sockets for a moment.
    constexpr std::size_t other_descriptors = 512;
    if (most_sockets_ != 0) allow_descriptors(2 * most_sockets_ + other_descriptors);
    if (objects_.quirks.needs_registration_cache) {
        cache_.emplace(options,
                       [this](Bytes memory, Access access) { return registrar_.register_memory(memory, access); });
    }
    if (objects_.quirks.pins_later != 0) try_pinning(objects_.quirks.pins_later);
    if (const Status status = post_buffers(); status.failed()) {
        OfiTransport::shut_down();
        status.throw_if_failed();
    }
}

// The only test is to try: the provider has pinned an unknown amount, and the limit does not bind a privileged process.
void OfiTransport::try_pinning(std::size_t size) {
    constexpr std::size_t ample = 256 * mebibyte;
    rlimit limit{};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= ring_.memory().size() + ample) return;
    const Pages trial(size);
    try {
        OfiTransport::register_memory(trial.bytes(), Access::local);
    } catch (const Error& error) {
        fail(error.code(), error.what(), " The provider needs that much more for each worker.");
    }
}

void OfiTransport::activate() {
    if (objects_.endpoint) return;
    try {
        objects_.open_endpoint();
    } catch (...) {
        objects_.endpoint.reset();
        throw;
    }
    set_peers({});
    post_buffers().throw_if_failed();
}

void OfiTransport::set_peers(std::span<const Address> addresses) {
    if (!objects_.endpoint) return;
    peers_.set_job(addresses);
    if (!objects_.quirks.uses_sockets) return;
    const auto decode = [](const Address& address) {
        return SocketAddress::decode(std::as_bytes(std::span(address))).value_or(SocketAddress());
    };
    std::vector<SocketAddress> job(addresses.size());
    std::ranges::transform(addresses, job.begin(), decode);
    sockets_.emplace(decode(address()), std::move(job));
}

// Closes the endpoint with its receives still posted. Cancelling them trips assertions in some providers, and others
// never report the cancellation.
void OfiTransport::shut_down() noexcept {
    if (objects_.endpoint && objects_.quirks.closing_waits_for_peers) peers_.withdraw_all();
    if (sockets_ && reads_ != 0 && objects_.quirks.cannot_close_in_a_read) fail_reads();
    sockets_.reset();
    registrar_.close_bound();
    objects_.endpoint.reset();
}

// With nothing left in its socket a read fails, and writes no more to its buffer, which may have been freed.
void OfiTransport::fail_reads() noexcept {
    sockets_->cut();
    fid_cq* const queue = objects_.completions.get();
    for (int idle = 0; idle < 16;) {
        fi_cq_data_entry entry{};
        fi_cq_err_entry error{};
        const ssize_t result = fi_cq_read(queue, &entry, 1);
        if (result != 1 && (result != -FI_EAVAIL || fi_cq_readerr(queue, &error, 0) != 1)) ++idle;
    }
}

std::unique_ptr<Registration> OfiTransport::register_memory(Bytes memory, Access access) {
    return registrar_.register_memory(memory, access);
}

std::unique_ptr<Registration> OfiTransport::register_for(PeerIndex peer, Bytes memory, Access access) {
    if (cache_) return cache_->find_or_register(peer, memory, access);
    const bool may_cache = reuses_registrations_ && peer < objects_.job_size;
    return registrar_.register_memory(memory, access,
                                      may_cache ? Registrar::Caching::allowed : Registrar::Caching::forbidden);
}

std::vector<std::string> OfiTransport::cautions() const {
    std::vector<std::string> all = ofi::cautions(info().provider, objects_.job_size);
    if (const std::size_t limit = allow_descriptors(0); limit < most_sockets_) {
        all.push_back(concat(info().provider, " needs a descriptor for each pair of workers that talk, which may be ",
                             most_sockets_, " in each process, but ulimit -Hn is ", limit, '.'));
    }
    return all;
}

Status OfiTransport::posted(long result, std::string_view call, Code accepted) const {
    if (result == 0) [[likely]] {
        return accepted;
    }
    if (result == -FI_EAGAIN) return Code::retry;
    const std::string limits = nearly_reached_limits();
    return failure(Code::transport_error, call, " failed on ", info().provider, ": ", describe(result),
                   limits.empty() ? "" : ".", limits);
}

template <class Call>
Status OfiTransport::post(TransportRequest& operation, std::string_view name, Call call) {
    if (!objects_.quirks.errors_repeat) [[likely]] {
        return posted(call(&operation.context), name, Code::pending);
    }
    Proxies::Proxy& proxy = proxies_.take(operation);
    Status status = posted(call(&proxy.context), name, Code::pending);
    if (!status.pending()) proxy.detach({});
    return status;
}

Status OfiTransport::send(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) {
    if (Status status = check_outgoing_frame(frame, objects_.largest_frame); !status.done()) return status;
    Status status = post_frame(peer, frame, operation);
    if (sockets_ && status.accepted()) sockets_->on_sent(peer);
    return status;
}

inline Status OfiTransport::post_frame(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) {
    fid_ep* const endpoint = objects_.endpoint.get();
    const void* const data = frame.bytes.data();
    const std::size_t size = frame.bytes.size();
    if (frame.may_inject && size <= info().inject_limit) {
        return posted(frame.cq_data ? fi_injectdata(endpoint, data, size, *frame.cq_data, peers_[peer])
                                    : fi_inject(endpoint, data, size, peers_[peer]),
                      "fi_inject", Code::done);
    }
    void* const descriptor = descriptor_of(frame.registration);
    return post(operation, "fi_send", [&](void* context) {
        return frame.cq_data ? fi_senddata(endpoint, data, size, descriptor, *frame.cq_data, peers_[peer], context)
                             : fi_send(endpoint, data, size, descriptor, peers_[peer], context);
    });
}

Status OfiTransport::read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into,
                          const Registration* registration, TransportRequest& operation) {
    Status status = post(operation, "fi_read", [&](void* context) {
        return fi_read(objects_.endpoint.get(), into.data(), into.size(), descriptor_of(registration), peers_[peer],
                       from.address, from.keys[0], context);
    });
    if (status.pending()) ++reads_;
    return status;
}

// Where a send may overtake a write, as on efa, the write ends only once it has been delivered.
Status OfiTransport::write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                           TransportRequest& operation) {
    const iovec local{const_cast<std::byte*>(from.data()), from.size()};  // libfabric has no const iovec
    const fi_rma_iov remote{to.address, from.size(), to.keys[0]};
    void* descriptor = descriptor_of(registration);
    return post(operation, "fi_writemsg", [&](void* context) {
        const fi_msg_rma message{&local, &descriptor, 1, peers_[peer], &remote, 1, context, 0};
        return fi_writemsg(objects_.endpoint.get(), &message,
                           FI_COMPLETION | (confirms_writes_ ? FI_DELIVERY_COMPLETE : 0));
    });
}

Status OfiTransport::post_buffers() {
    Status status;
    if (!objects_.endpoint) return status;
    ring_.refill([&](ReceiveRing::Buffer& buffer) {
        const iovec memory{buffer.memory.data(), buffer.memory.size()};
        void* descriptor = buffer.descriptor != nullptr ? buffer.descriptor : descriptor_of(ring_registration_.get());
        const fi_msg message{&memory, &descriptor, 1, FI_ADDR_UNSPEC, &buffer.context, 0};
        const std::uint64_t flags = FI_COMPLETION | (info().multi_receive ? FI_MULTI_RECV : 0);
        status = posted(fi_recvmsg(objects_.endpoint.get(), &message, flags), "fi_recvmsg", Code::done);
        return status.done();
    });
    return status;
}

std::size_t OfiTransport::poll(TransportEvents& listener) {
    ssize_t result = 0;
    if (unread_.empty()) [[likely]] {
        result = fi_cq_read(objects_.completions.get(), batch_.data(), batch_.size());
        unread_ = std::span(batch_).first(result > 0 ? static_cast<std::size_t>(result) : 0);
    }
    const std::size_t count = unread_.size();
    const std::optional<Time> polled = count != 0 && info().timestamps ? std::optional(now()) : std::nullopt;
    while (!unread_.empty()) {
        const fi_cq_data_entry entry = unread_.front();
        unread_ = unread_.subspan(1);
        complete(entry, polled, listener);
    }
    if (result == -FI_EAVAIL) {
        complete_with_error(listener);
    } else if (result < 0 && result != -FI_EAGAIN) {
        listener.on_error(posted(result, "fi_cq_read", Code::done));
    }

    const Status status = post_buffers();
    if (!std::exchange(posting_fails_, status.failed()) && status.failed()) listener.on_error(status);
    const std::size_t events = objects_.events && --polls_until_events_ == 0 ? read_events(listener) : 0;
    return (result == -FI_EAVAIL ? 1 : count) + events;
}

void OfiTransport::complete(const fi_cq_data_entry& entry, std::optional<Time> polled, TransportEvents& listener) {
    ReceiveRing::Buffer* const buffer = ring_.find(entry.op_context);
    if (buffer == nullptr) {
        if ((entry.flags & FI_READ) != 0) --reads_;
        if (entry.op_context != nullptr) operation_of(entry.op_context).on_end({});
        return;
    }
    // A buffer's release may come alone, as an entry of length 0. Frames are never empty.
    if (entry.len != 0 || !info().multi_receive) {
        const bool has_data = (entry.flags & FI_REMOTE_CQ_DATA) != 0;
        ring_.deliver(*buffer, entry.buf, entry.len,
                      has_data ? std::optional(static_cast<std::uint32_t>(entry.data)) : std::nullopt, listener,
                      polled);
    }
    if (info().multi_receive && (entry.flags & FI_MULTI_RECV) != 0) ring_.release(*buffer);
}

void OfiTransport::complete_with_error(TransportEvents& listener) {
    fi_cq_err_entry entry{};
    if (fi_cq_readerr(objects_.completions.get(), &entry, 0) != 1) return;

    std::array<char, 256> room{};
    fid_cq* const queue = objects_.completions.get();
    const char* const detail =
        entry.prov_errno != 0 ? fi_cq_strerror(queue, entry.prov_errno, entry.err_data, room.data(), room.size()) : "";

    ReceiveRing::Buffer* const buffer = ring_.find(entry.op_context);
    if (buffer != nullptr) {
        ring_.damage(*buffer);
        if (info().multi_receive && (entry.flags & FI_MULTI_RECV) != 0) ring_.release(*buffer);
    }
    const std::string_view what = buffer != nullptr ? "a receive" : kind_of_operation(entry.flags);
    const Status status = failure_of(what, entry.err, entry.prov_errno, detail);
    // An injected send has no context, and neither has a failed read on shm.
    if (buffer == nullptr && entry.op_context != nullptr) {
        operation_of(entry.op_context).on_end(status);
    } else {
        listener.on_loss(status);
    }
}

// The event queue reports failures of the provider's own traffic, such as its handshake with a peer that has died.
std::size_t OfiTransport::read_events(TransportEvents& listener) {
    fid_eq* const queue = objects_.events.get();
    std::uint32_t kind = 0;
    fi_eq_entry event{};
    const ssize_t result = fi_eq_read(queue, &kind, &event, sizeof(event), 0);
    polls_until_events_ = result >= 0 || result == -FI_EAVAIL ? 1 : polls_between_events;
    fi_eq_err_entry entry{};
    if (result != -FI_EAVAIL || fi_eq_readerr(queue, &entry, 0) <= 0) return 0;

    std::array<char, 256> room{};
    const char* detail = fi_eq_strerror(queue, entry.prov_errno, entry.err_data, room.data(), room.size() - 1);
    // efa leaves its event queue to libfabric's common code, and only its completion queue knows its numbers.
    if (text_of(detail) == fi_strerror(entry.prov_errno)) {
        detail = fi_cq_strerror(objects_.completions.get(), entry.prov_errno, nullptr, room.data(), room.size() - 1);
    }
    listener.on_loss(failure_of("the provider's own work", entry.err, entry.prov_errno, detail));
    return 1;
}

Status OfiTransport::failure_of(std::string_view what, int error, int provider_error, const char* detail) const {
    const std::string reason =
        provider_error != 0 ? concat(" (provider error ", provider_error, ": ", printable(text_of(detail)), ')') : "";
    const std::string remedy = remedy_for(info().provider, what, error, objects_.job_size);
    return failure(Code::transport_error, what, " failed on ", info().provider, ": ", describe(error), reason,
                   remedy.empty() ? "" : ".", remedy);
}

bool OfiTransport::arm() {
    polls_until_events_ = 1;  // polls are about to be rare
    fid* queue = &objects_.completions->fid;
    return !info().wait_descriptor || fi_trywait(objects_.fabric.get(), &queue, 1) == FI_SUCCESS;
}

}  // namespace weft::detail::ofi
