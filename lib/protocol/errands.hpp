#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/attachments.hpp"
#include "protocol/toolkit.hpp"

#include <weft/one_sided.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::detail {

/// A one-sided operation that has been accepted and has not ended.
struct Errand {
    enum class Kind : std::uint8_t { attach, put, get, atomic };

    /// About what one costs.
    static constexpr std::size_t footprint = 384;

    struct Notice {
        std::uint32_t subject = 0;
        std::uint32_t immediate = 0;
    };

    std::uint64_t id = 0;
    Kind kind = Kind::attach;
    Attachment* attachment = nullptr;
    RegionUse region = {};
    Notifier local = {};   // for a put: its source is free
    Notifier remote = {};  // it has taken effect

    std::vector<PutSegment> puts = {};  // once it has begun, those that go in frames
    std::size_t puts_sent = 0;
    std::vector<std::byte> copy = {};
    std::optional<Notice> notice = {};
    std::vector<GetSegment> gets = {};
    std::size_t offset = 0;
    AtomicWord change = {};
    void* previous = nullptr;

    std::size_t moves = 0;
    bool wrote = false;        // by RMA
    bool streaming = false;    // it has segments left that go in frames
    bool asked = false;        // it waits for the target's answer
    bool is_given_up = false;  // and the program has been told
    Status failure = {};
    Deadlines::Timer timer = {};
    Context::Charge charge = {};
    Ledger::Entry entry = {};
    Errand* next = nullptr;
};

/// Carries out one-sided operations at their initiator. Small writes and all atomics are records on the message lane,
/// which the target serves as they arrive. The rest goes by RMA, or else in frames too.
class Errands {
public:
    explicit Errands(const Toolkit& kit) noexcept : kit_(kit), attachments_(kit) {}

    [[nodiscard]] Attachments& attachments() noexcept { return attachments_; }

    /// The largest segment that is packed into a frame and not written by RMA.
    [[nodiscard]] static std::size_t pack_limit(const PeerState& peer) noexcept;

    /// False if the record is not accepted now.
    bool post_write(const Attachment& attachment, const PutSegment& segment, bool more, Origin origin);
    bool post_change(const Attachment& attachment, std::size_t offset, const AtomicWord& change, Origin origin);
    void post_notice(PeerState& peer, const Errand::Notice& notice);

    void start(Errand draft);

    void on_attached(PeerState& peer, const wire::Attached& attached);
    void on_revoke(PeerState& peer, const wire::Revoke& revoke);
    void on_answer(PeerState& peer, const wire::Answer& answer, bool lost);

    void push();

    bool give_up(std::uint64_t id, Code why);
    void explain(Reasons& reasons);

    /// Puts a record behind every write that has ended, so that a receipt for it covers them.
    void fence_all();

    /// Ends the operations with one peer, or all if it is null. Their moves end by themselves.
    void abandon(const PeerState* peer, const Status& status);

    [[nodiscard]] bool has_unsent() const noexcept { return !streaming_.empty(); }
    [[nodiscard]] bool has_unfenced() const noexcept { return !unfenced_.empty(); }
    [[nodiscard]] bool is_unfenced(const PeerState& peer) const noexcept { return unfenced_.contains(peer); }

private:
    void begin(Errand& errand);
    void begin_put(Errand& errand);
    void begin_get(Errand& errand);
    void begin_atomic(Errand& errand);
    Move::Ended count_move(Errand& errand);
    void stream(Errand& errand);
    void settle(Errand& errand);
    void fence(PeerState& peer);
    void end(Errand& errand, Status status);

    Toolkit kit_;
    Attachments attachments_;
    Pool<Errand> errands_;
    List<Errand> streaming_;
    List<PeerState, &PeerState::next_unfenced> unfenced_;
};

}  // namespace weft::detail
