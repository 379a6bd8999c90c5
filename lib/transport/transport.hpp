#pragma once

#include "base/ip_address.hpp"
#include "base/network_interface.hpp"
#include "base/settings.hpp"

#include <weft/info.hpp>
#include <weft/message.hpp>
#include <weft/status.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::detail {

/// A worker's index in the job, and in its transport's address table. Dynamic peers come after the job's workers.
using PeerIndex = std::uint32_t;

using Address = std::string;  // opaque bytes
inline constexpr std::size_t longest_address = 256;
/// With several rails, each frame is longer by this much.
inline constexpr std::size_t rail_trailer_size = 24;

/// On the clock that `ProviderInfo::timestamps` names.
using Time = std::chrono::nanoseconds;

/// The ids that distinguish a connection from all others, even earlier ones between the same workers. The other end has
/// the two swapped.
struct ConnectionIds {
    std::uint64_t ours = 0;
    std::uint64_t theirs = 0;
};

struct RemoteMemory {
    std::uint64_t address = 0;
    std::array<std::uint64_t, most_rails> keys{};  // for each rail; a provider has only the first
};

/// A memory registration. The transport may use the memory until this is destroyed.
class Registration {
public:
    virtual ~Registration() = default;

    void* descriptor = nullptr;  // for local operations
    RemoteMemory remote;         // of the first byte
};

/// A part of a cached registration, which it keeps alive.
class SharedRegistration final : public Registration {
public:
    SharedRegistration(std::shared_ptr<const Registration> whole, std::size_t offset) noexcept
        : whole_(std::move(whole)) {
        descriptor = whole_->descriptor;
        remote = {whole_->remote.address + offset, whole_->remote.keys};
    }

private:
    std::shared_ptr<const Registration> whole_;
};

/// Where the other ranks of a host find an allocation. Only the transport that made it knows what the words mean.
using MemoryHandle = std::array<std::uint64_t, 3>;

/// Zeroed memory for the program, which may outlive the transport.
struct Allocation {
    std::shared_ptr<std::byte> memory;
    MemoryHandle handle{};  // zeros if no other rank can map it
};

/// The memory in which a worker publishes its part of small collectives: so many segments, of so many bytes each.
inline constexpr std::uint32_t collective_segments = 16;
inline constexpr std::size_t collective_segment_size = std::size_t{548} << 10U;

enum class Access : std::uint8_t {
    local,            // for any operation of this worker's
    local_source,     // only for its writes, so the memory may be read-only
    remote_read,      // only for a peer's reads, likewise
    readable_region,  // local, and for peers' reads
    writable_region,  // and for their writes
};

constexpr bool is_remote(Access access) noexcept {
    return access >= Access::remote_read;
}

/// A send, read or write that is posted to a transport. It must not move or be destroyed until it ends, is cancelled,
/// or the transport is shut down.
class TransportRequest {
public:
    /// Providers may write to an operation's context, so this starts with room for an `fi_context2`.
    struct Context {
        std::array<void*, 8> scratch{};
        TransportRequest* operation = nullptr;
    };

    TransportRequest() noexcept { context.operation = this; }
    TransportRequest(const TransportRequest&) = delete;
    TransportRequest& operator=(const TransportRequest&) = delete;

    /// Called once, from `poll` or `reap_sends`, for a post that answered `pending`.
    virtual void on_end(const Status& status) = 0;

    Context context;

protected:
    ~TransportRequest() = default;
};

/// A frame to be sent.
struct OutgoingFrame {
    Bytes bytes;  // not empty, a multiple of 8 long, and no longer than either end's frame limit
    const Registration* registration = nullptr;
    std::optional<std::uint32_t> cq_data;
    bool may_inject = true;  // an injected frame is done at once, but may still be queued when the endpoint closes
    /// If this is not null, a transport with the adapter's timestamps signals the send, and stores the time of its
    /// acknowledgement here before the operation ends.
    std::optional<Time>* acknowledged = nullptr;
};

/// The value of `IncomingFrame::buffer` for a frame that cannot be pinned.
inline constexpr std::uint32_t no_buffer = 0xffffffff;

/// A frame that has been received.
struct IncomingFrame {
    Bytes bytes;  // 8-byte aligned, and valid during `on_frame`
    std::optional<std::uint32_t> cq_data;
    std::uint32_t buffer = 0;       // for `pin`
    std::optional<Time> time = {};  // the adapter's timestamp, or the host's time of the poll
};

/// Receives a transport's events. All of these are called from inside `Transport::poll`.
class TransportEvents {
public:
    /// Frames come in any order. Until this returns, the listener may post, and it may poll, even on another
    /// thread. That poll goes on with the later events, and leaves this frame's bytes alone. Polls nest only once.
    virtual void on_frame(const IncomingFrame& arrival) = 0;
    /// An error that belongs to no operation.
    virtual void on_error(const Status& status) = 0;
    /// A frame to or from some peer was lost, and the provider does not say which.
    virtual void on_loss(const Status& status) = 0;
    /// Nothing more will reach this peer. Frames whose sends had completed may have been lost too.
    virtual void on_peer_failure(PeerIndex peer, const Status& status) = 0;

    /// The listener polls again at once unless its wait is over. So a transport may stop after one large frame, and
    /// leave the next for the call that can copy it straight to its place.
    bool is_waiting = false;

protected:
    ~TransportEvents() = default;
};

/// How a transport is to receive, and which of its features it may use.
struct TransportOptions {
    std::size_t frame_limit = 0;
    std::size_t large_frame_limit = 0;  // the same, where the provider `takes_large_frames`; 0 for none
    std::size_t buffer_count = 0;
    std::size_t buffer_size = 0;
    std::size_t peers = 0;
    bool multi_receive = true;
    bool cq_data = true;
    bool rma = true;
    bool wait_descriptor = true;
    bool opens_on_demand = false;  // the job needs no network, so the endpoint may wait for `activate`
    /// Whether `register_for` may give a key that outlives its `Registration`, which saves registering a buffer again.
    /// It may not if a peer can be taken for failed while it still runs.
    bool reuses_registrations = false;
    bool may_start_thread = false;
    bool device_memory = false;  // the program may have some, so the provider should be able to reach it
    Timestamps timestamps = Timestamps::off;
    /// Where a socket provider is to listen, in place of its own choice. A wildcard is used only in a job on one host,
    /// and then by all of its workers.
    std::optional<IpAddress> local_address = {};
    /// For comparing what the job may need with the limits of the process and the adapter.
    struct JobShape {
        std::size_t remote_peers = 0;
        std::size_t endpoints_in_process = 1;
        std::size_t workers_on_host = 1;
    } job = {};
};

/// The file descriptors on which to sleep.
struct WaitSet {
    /// A set of one descriptor, or an empty and incomplete set for -1.
    explicit WaitSet(int descriptor) noexcept
        : complete(descriptor >= 0), slots_{descriptor}, size_(complete ? 1 : 0) {}

    void add(const WaitSet& other) noexcept {
        complete = complete && other.complete;
        for (const int descriptor : other.descriptors()) slots_[size_++] = descriptor;
    }
    [[nodiscard]] std::span<const int> descriptors() const noexcept { return std::span(slots_).first(size_); }

    bool complete;  // every event makes one of them readable; otherwise a sleeper must wake to poll

private:
    std::array<int, most_rails + 1> slots_;
    std::size_t size_;
};

/// What a provider implements: it moves frames between workers reliably, and may offer RMA. One thread uses it at a
/// time. A post answers done, pending, retry or a failure, and never calls back. After `pending`, its memory must stay
/// valid until the operation ends.
class Transport {
public:
    virtual ~Transport() = default;

    /// The provider's names and capabilities. The engine emulates what is missing.
    [[nodiscard]] virtual const ProviderInfo& info() const noexcept = 0;

    /// The warnings to log once for the job.
    [[nodiscard]] virtual std::vector<std::string> cautions() const { return {}; }
    [[nodiscard]] virtual Address address() const = 0;

    /// Called once, with every worker's address in the order of their indices. The address is empty for a peer that
    /// is reached in another way. Throws.
    virtual void set_peers(std::span<const Address> addresses) = 0;

    /// Call before `address` is used for a dynamic peer. Opens the endpoint, if that was put off. Throws.
    virtual void activate() {}

    /// Adds a dynamic peer. Its address came over `route` and has not been validated. Throws if it is unusable.
    virtual void add_peer(PeerIndex peer, const Address& address, const Route& route, ConnectionIds ids) = 0;

    /// Asks to be told, through the listener, when this worker of the job dies, even if nothing is ever sent to it.
    /// Returns false if the transport cannot detect that.
    virtual bool monitor(PeerIndex /*peer*/) { return false; }
    /// Called about ten times a second while the worker makes progress, for work that must not depend on the poll rate.
    virtual void tick() {}
    /// The engine has failed this peer. A transport that is able to ends the peer's operations, in a later poll.
    virtual void fail_peer(PeerIndex /*peer*/) noexcept {}

    /// Breaks the connection to a worker of the job, where the provider would take minutes to notice a cut link. What
    /// is in flight then fails, and a later post connects again.
    virtual void disconnect(PeerIndex /*peer*/) {}
    /// Removes a dynamic peer whose operations have all ended. Its index may be added again.
    virtual void remove_peer(PeerIndex peer) noexcept = 0;

    /// Whether the peer is reached through shared memory. It then needs registrations of its own, which are cheap.
    [[nodiscard]] virtual bool is_local(PeerIndex /*peer*/) const noexcept { return false; }

    /// The most bytes of one read or write. 0 if there is no RMA with this peer.
    [[nodiscard]] virtual std::size_t rma_limit(PeerIndex peer) const noexcept;

    /// Whether each send costs so much that frames of up to `TransportOptions::large_frame_limit` should be used, to
    /// the peers that are not local.
    [[nodiscard]] virtual bool takes_large_frames() const noexcept { return false; }

    /// Whether a read from a peer that is not local is itself a request, which the peer must poll for and answer.
    [[nodiscard]] virtual bool emulates_rma() const noexcept { return false; }

    /// Where frames must be packed. Empty if they may lie anywhere.
    [[nodiscard]] virtual std::span<std::byte> frame_memory() const noexcept { return {}; }

    /// Room for one more frame, which only that peer will be sent. Empty if it may lie anywhere.
    [[nodiscard]] virtual std::span<std::byte> frame_memory_for(PeerIndex /*peer*/) const noexcept { return {}; }

    /// One of the collective segments of a peer or of this worker, which start as zeros. Null if the two share no
    /// memory.
    [[nodiscard]] virtual std::byte* collective_segment(PeerIndex /*peer*/, std::uint32_t /*index*/) { return nullptr; }

    /// `size` is not 0. Throws on failure.
    virtual Allocation allocate(std::size_t size);
    /// Maps what a peer has allocated, until the result is dropped. Null if that is not possible.
    virtual std::shared_ptr<std::byte> map(PeerIndex /*peer*/, const MemoryHandle& /*handle*/, std::size_t /*size*/,
                                           bool /*is_writable*/) {
        return nullptr;
    }

    /// Returns null if the access is local and needs no registration. Throws on failure, naming the size and the likely
    /// limit.
    virtual std::unique_ptr<Registration> register_memory(Bytes memory, Access access) = 0;

    /// The same, for one transfer with one peer.
    virtual std::unique_ptr<Registration> register_for(PeerIndex /*peer*/, Bytes memory, Access access) {
        return register_memory(memory, access);
    }

    /// Whether RMA with the peers that are not local can use a GPU's memory, once that is registered as below.
    [[nodiscard]] virtual bool reaches_device_memory() const noexcept { return false; }
    /// The result is never null. Throws on failure.
    virtual std::unique_ptr<Registration> register_device_memory(Bytes memory, Access access, int device);

    /// Whether a peer's read or write that has begun leaves memory alone once its registration is destroyed.
    [[nodiscard]] virtual bool deregistering_stops_rma() const noexcept = 0;

    /// Whether RMA with this peer can be stopped at once, without the peer's help and without harm to the connection.
    /// Destroying a registration then takes its memory back, and `cancel` works.
    [[nodiscard]] virtual bool can_cancel_rma(PeerIndex /*peer*/) const noexcept { return false; }

    virtual Status send(PeerIndex peer, const OutgoingFrame& frame, TransportRequest& operation) = 0;

    virtual Status read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into, const Registration* registration,
                        TransportRequest& operation) = 0;

    /// Once the write has ended, a frame that is sent to the peer arrives after the written bytes are visible there.
    virtual Status write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                         TransportRequest& operation) = 0;

    /// If `can_cancel_rma`, drops a pending read or write: its local memory is never touched again, `on_end` is never
    /// called, and the operation may be reused at once. Part of the data may have been copied. It does nothing to an
    /// operation that has ended, and may be called from inside `poll`.
    virtual void cancel(PeerIndex /*peer*/, TransportRequest& /*operation*/) noexcept {}

    /// Ends those sends to the peer that are known to be over, if that costs no system call. Unlike `poll` it may be
    /// called between two posts, and from inside `poll`.
    virtual void reap_sends(PeerIndex /*peer*/) {}

    /// Reports a bounded batch of events to the listener and to operations, and returns their number.
    virtual std::size_t poll(TransportEvents& listener) = 0;

    /// Keeps the bytes of the frame that `on_frame` is delivering, until the result is dropped, on any thread and at
    /// any time. Returns null if the buffer cannot be spared.
    virtual std::shared_ptr<const void> pin(std::uint32_t buffer) = 0;

    /// The descriptors on which to sleep. They never change.
    [[nodiscard]] virtual WaitSet wait_set() const noexcept = 0;

    /// Whether it is safe to sleep on the descriptors. If not, poll and try again.
    virtual bool arm() = 0;

    /// Reads the clock of the transport's timestamps. The default is the host's.
    [[nodiscard]] virtual Time now() noexcept;

    [[nodiscard]] virtual std::uint64_t buffers_cycled() const noexcept = 0;

    /// Closes the endpoint. After this no operation ends, and no operation's memory is touched.
    virtual void shut_down() noexcept = 0;
};

/// A family of providers, such as libfabric or verbs. Start-up uses it to choose a provider and open transports.
class Backend {
public:
    virtual ~Backend() = default;

    /// The providers that fit the job, the best first. Throws, saying why, if there is none.
    virtual std::vector<std::string> candidates(std::size_t peers, bool one_host) = 0;

    /// The network interfaces that a candidate may use, the best first. Empty if the provider chooses for itself.
    virtual std::vector<NetworkInterface> interfaces(const std::string& /*provider*/) { return {}; }

    /// Why none of the candidates uses the RDMA adapters of this host. Empty if one does, or there is none to use.
    [[nodiscard]] virtual std::string unusable_adapters() const { return {}; }
    /// Selects the interface for the transports that are opened from now on.
    virtual void use_interface(const std::optional<NetworkInterface>& /*interface*/) {}

    /// Opens one of the candidates. Throws.
    virtual std::unique_ptr<Transport> open(const std::string& provider, const TransportOptions& options) = 0;
};

/// For `ProviderInfo::timestamps`. Throws if the adapter's are required and `why_no_nic` says why there are none.
std::optional<TimeSource> choose_time_source(Timestamps wanted, std::string_view why_no_nic);

/// Every transport makes this check before it sends. A frame that is too long would overrun the peer's buffer on some
/// providers, and an empty one would be missed by the receive ring's count of bytes.
Status check_outgoing_frame(const OutgoingFrame& frame, std::size_t frame_limit);

}  // namespace weft::detail
