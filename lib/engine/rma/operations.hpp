#pragma once

#include "engine/channel/outbox.hpp"
#include "engine/core/ops.hpp"
#include "engine/rendezvous/rendezvous.hpp"
#include "engine/rma/attachments.hpp"
#include "engine/rma/fences.hpp"

#include <weft/one_sided.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace weft::detail {

/// The active message that follows a put.
struct PutNotification {
    std::uint32_t subject = 0;
    std::uint32_t immediate = 0;
};

/// What keeps a put or get from simply copying its local buffers.
struct DeviceUse {
    [[nodiscard]] bool is_any() const noexcept { return has_memory || after != nullptr; }

    bool has_memory = false;  // some segment is on a device
    DeviceEvent after = nullptr;
};

/// Carries out one-sided operations at their initiator, once they have been checked and accepted. Small puts and all
/// atomics are records on the message lane, which the target applies as they arrive. Larger puts are several such
/// records, or RMA writes, or a rendezvous in which the target reads. Gets are records too, or use the rendezvous. All
/// of them use a mapping instead, where there is one.
class RmaOperations {
public:
    /// Sends a notification. It is a function so that this module need not know the one for active messages.
    using Notify = std::function<void(PeerState& peer, const PutNotification& notification)>;

    RmaOperations(Ops& ops, Outbox& outbox, Rendezvous& rendezvous, Attachments& attachments, Fences& fences,
                  Statistics& statistics, Notify notify)
        : ops_(ops),
          outbox_(outbox),
          rendezvous_(rendezvous),
          attachments_(attachments),
          fences_(fences),
          statistics_(statistics),
          notify_(std::move(notify)) {}

    static void put_mapped(const Attachment& attachment, std::span<const PutSegment> segments) noexcept;
    static void get_mapped(const Attachment& attachment, std::span<const GetSegment> segments) noexcept;
    void notify(PeerState& peer, const PutNotification& notification) { notify_(peer, notification); }

    /// These need no operation, and return false if the record is not accepted now. The caller tells the completion.
    bool post_small_put(const Attachment& attachment, const PutSegment& segment,
                        const std::optional<PutNotification>& notification, const Post& call);
    bool post_atomic(const Attachment& attachment, std::size_t offset, const AtomicWord& atomic, Origin origin);

    /// These start an operation, which waits for the attachment's grant if it must.
    void start_put(OpSpec spec, Attachment& attachment, std::span<const PutSegment> segments, bool copies,
                   const std::optional<PutNotification>& notification, const Completion& remote_completion,
                   DeviceUse device);
    void start_get(const OpSpec& spec, Attachment& attachment, std::span<const GetSegment> segments, DeviceUse device);
    void start_atomic(const OpSpec& spec, Attachment& attachment, std::size_t offset, const AtomicWord& atomic);

    /// A get that is one record, from a region that is granted and not mapped. `more` says that another follows.
    [[nodiscard]] bool can_read_by_record(PeerState& peer, const TypedBuffer& into, bool has_deadline);
    void start_read(const OpSpec& spec, Attachment& attachment, std::size_t offset, bool more = false);

    /// These start an operation on a region that this worker has never used, and send all of it as one record.
    void start_first_put(const OpSpec& spec, const Descriptor& target, const PutSegment& segment,
                         const std::optional<PutNotification>& notification, const Completion& remote_completion);
    void start_first_get(const OpSpec& spec, const Descriptor& source, std::size_t offset);
    void start_first_atomic(const OpSpec& spec, const Descriptor& target, std::size_t offset, const AtomicWord& atomic);

    /// False if the record is malformed.
    bool on_answer(const PeerState& peer, const wire::rma::Answer& answer, Bytes data);

private:
    class RmaOp;
    class Answered;
    class Put;
    class Get;
    class Atomic;

    OpSpec under_remote_completion(OpSpec spec, const Completion& remote_completion);
    void begin_write(RmaOp& op, bool is_direct);
    void post_first_use(Answered& op, wire::Kind kind, std::uint32_t subject, wire::rma::FirstUse use, Bytes data = {});

    Ops& ops_;
    Outbox& outbox_;
    Rendezvous& rendezvous_;
    Attachments& attachments_;
    Fences& fences_;
    Statistics& statistics_;
    Notify notify_;
};

}  // namespace weft::detail
