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

/// A worker's number in the job, and in its transport's address table. Those outside the job come after.
using PeerIndex = std::uint32_t;

using Address = std::string;  // opaque bytes
inline constexpr std::size_t longest_address = 256;

/// On the clock that `ProviderInfo::timestamps` names.
using Time = std::chrono::nanoseconds;

/// Tells a connection from all others, earlier ones between the same workers too. The other end has the two swapped.
struct Pairing {
    std::uint64_t ours = 0;
    std::uint64_t theirs = 0;
};

struct RemoteMemory {
    std::uint64_t address = 0;
    std::array<std::uint64_t, most_rails> keys{};  // for each rail; a provider has only the first
};

/// Memory that the transport may use, until this is destroyed.
class Registration {
public:
    virtual ~Registration() = default;

    void* descriptor = nullptr;  // for local operations
    RemoteMemory remote;         // of the first byte
};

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

/// Something posted to a transport. It must stay where it is until it ends, or the transport is shut down.
class Operation {
public:
    /// Providers may write to their context, so it leads with room for an `fi_context2`.
    struct Context {
        std::array<void*, 8> scratch{};
        Operation* operation = nullptr;
    };

    Operation() noexcept { context.operation = this; }
    Operation(const Operation&) = delete;
    Operation& operator=(const Operation&) = delete;

    /// Called once, from `poll`, for a post that answered `pending`.
    virtual void on_end(const Status& status) = 0;

    Context context;

protected:
    ~Operation() = default;
};

struct Departure {
    Bytes bytes;  // not empty, a multiple of 8 long, and no longer than either end's frame limit
    const Registration* registration = nullptr;
    std::optional<std::uint32_t> cq_data;
    bool may_inject = true;  // an injected frame is done at once, but may still be queued when the endpoint closes
    /// A transport with the adapter's timestamps has this frame signalled, and sets this before the operation ends.
    std::optional<Time>* acknowledged = nullptr;
};

/// The `buffer` of a frame that lies in none that can be pinned.
inline constexpr std::uint32_t no_buffer = 0xffffffff;

struct Arrival {
    Bytes bytes;  // 8-byte aligned, and valid during `on_frame`
    std::optional<std::uint32_t> cq_data;
    std::uint32_t buffer = 0;       // for `pin`
    std::optional<Time> time = {};  // the adapter's stamp, or with the host's clock when it was polled
};

class Listener {
public:
    /// Frames come in any order. The listener may post from here, but not poll.
    virtual void on_frame(const Arrival& arrival) = 0;
    /// An error that belongs to no operation.
    virtual void on_fault(const Status& status) = 0;
    /// A frame was lost on its way to or from some peer, and nothing says which.
    virtual void on_loss(const Status& status) = 0;
    /// Nothing more will reach this peer, and frames whose sends were done may not have.
    virtual void on_peer_failure(PeerIndex peer, const Status& status) = 0;

protected:
    ~Listener() = default;
};

/// How a transport is to receive, and which of its features it must do without.
struct TransportOptions {
    std::size_t frame_limit = 0;
    std::size_t buffer_count = 0;
    std::size_t buffer_size = 0;
    std::size_t peers = 0;
    bool multi_receive = true;
    bool cq_data = true;
    bool rma = true;
    bool wait_descriptor = true;
    bool confirm_writes = false;  // frames may go another way, so a write ends only once it has been delivered
    Timestamps timestamps = Timestamps::off;
    /// Where a provider of sockets is to listen, in place of its own choice. A job with a wildcard is on one host, and
    /// all of its workers have it.
    std::optional<IpAddress> local_address = {};
};

/// The descriptors on which to sleep.
struct WaitSet {
    /// -1 for none.
    explicit WaitSet(int descriptor) noexcept
        : complete(descriptor >= 0), slots_{descriptor}, size_(complete ? 1 : 0) {}

    void add(const WaitSet& other) noexcept {
        complete = complete && other.complete;
        for (const int descriptor : other.descriptors()) slots_[size_++] = descriptor;
    }
    [[nodiscard]] std::span<const int> descriptors() const noexcept { return std::span(slots_).first(size_); }

    bool complete;  // they tell of every event

private:
    std::array<int, most_rails + 1> slots_;
    std::size_t size_;
};

/// Moves frames between workers, reliably. One thread uses it at a time. Posts answer done, pending, retry or a
/// failure, and never call back.
class Transport {
public:
    virtual ~Transport() = default;

    /// Names and capabilities. The layer above makes up for what is missing.
    [[nodiscard]] virtual const ProviderInfo& info() const noexcept = 0;

    [[nodiscard]] virtual Address address() const = 0;

    /// Called once, with every worker's address in the order of their indices. Throws.
    virtual void set_peers(std::span<const Address> addresses) = 0;

    /// A worker outside the job, whose address came over `route` and has not been checked. Throws.
    virtual void add_peer(PeerIndex peer, const Address& address, const Route& route, Pairing pairing) = 0;

    /// True if it will tell the listener when this worker of the job has gone, even if nothing is ever sent to it.
    virtual bool monitor(PeerIndex /*peer*/) { return false; }
    /// Called about ten times a second while it is polled, however seldom that is.
    virtual void tick() noexcept {}
    /// The peer has been given up. A transport that can ends its operations, in a later poll.
    virtual void abandon_peer(PeerIndex /*peer*/) noexcept {}

    /// For an added peer whose operations have all ended. Its index may be added again.
    virtual void remove_peer(PeerIndex peer) noexcept = 0;

    /// Whether the peer is reached through shared memory. It then needs registrations of its own, which are cheap.
    [[nodiscard]] virtual bool is_local(PeerIndex /*peer*/) const noexcept { return false; }

    /// The most bytes of one read or write. 0 if there is no RMA with this peer.
    [[nodiscard]] virtual std::size_t rma_limit(PeerIndex peer) const noexcept;

    /// Where frames must be packed. Empty if they may lie anywhere.
    [[nodiscard]] virtual std::span<std::byte> frame_memory() const noexcept { return {}; }

    /// Throws, naming the size and the likely limit. Null if the access is local and needs no registration.
    virtual std::unique_ptr<Registration> register_memory(Bytes memory, Access access) = 0;

    /// The same, for use with one peer.
    virtual std::unique_ptr<Registration> register_for(PeerIndex /*peer*/, Bytes memory, Access access) {
        return register_memory(memory, access);
    }

    /// Whether a peer's read or write that has begun leaves memory alone once its registration is destroyed.
    [[nodiscard]] virtual bool deregistering_stops_rma() const noexcept = 0;

    virtual Status send(PeerIndex peer, const Departure& frame, Operation& operation) = 0;

    virtual Status read(PeerIndex peer, RemoteMemory from, std::span<std::byte> into, const Registration* registration,
                        Operation& operation) = 0;

    /// Once it has ended, a frame that is sent to the peer finds them there.
    virtual Status write(PeerIndex peer, RemoteMemory to, Bytes from, const Registration* registration,
                         Operation& operation) = 0;

    /// Reports a bounded batch of what has happened, and returns how much that was.
    virtual std::size_t poll(Listener& listener) = 0;

    /// Keeps the bytes of the frame that is arriving, until the result is dropped, on any thread and at any time. Null
    /// if the buffer cannot be spared.
    virtual std::shared_ptr<const void> pin(std::uint32_t buffer) = 0;

    /// The descriptors never change.
    [[nodiscard]] virtual WaitSet wait_set() const noexcept = 0;

    /// Whether it is safe to sleep on the descriptors. If not, poll and try again.
    virtual bool arm() = 0;

    /// Reads the clock of its timestamps. This one is the host's.
    [[nodiscard]] virtual Time now() noexcept;

    [[nodiscard]] virtual std::uint64_t buffers_cycled() const noexcept = 0;

    /// Closes the endpoint. No operation ends after this, and no memory of one is touched.
    virtual void shut_down() noexcept = 0;
};

/// What a kind of transport offers at start-up, before any is open.
class Backend {
public:
    virtual ~Backend() = default;

    /// The providers that fit the job, the best first. Throws, saying why, if there is none.
    virtual std::vector<std::string> candidates(std::size_t peers, bool one_host) = 0;

    /// Those that a candidate may use, the best first, if it leaves that choice to the job.
    virtual std::vector<NetworkInterface> interfaces(const std::string& /*provider*/) { return {}; }

    /// For what is opened from now on: one of the candidate's interfaces, or none if it has none.
    virtual void use_interface(const std::optional<NetworkInterface>& /*interface*/) {}

    /// Opens one of the candidates. Throws.
    virtual std::unique_ptr<Transport> open(const std::string& provider, const TransportOptions& options) = 0;
};

/// For `ProviderInfo::timestamps`. Throws if the adapter's are required and `why_no_nic` says why there are none.
std::optional<TimeSource> choose_time_source(Timestamps wanted, std::string_view why_no_nic);

/// The check that every transport makes before it sends: a frame that is too long would overrun the peer's buffer on
/// some providers, and an empty one would escape its count of bytes.
Status check_departure(const Departure& frame, std::size_t frame_limit);

}  // namespace weft::detail
