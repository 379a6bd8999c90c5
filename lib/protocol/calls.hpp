#pragma once

#include "base/pool.hpp"
#include "protocol/toolkit.hpp"
#include "wire/items.hpp"

#include <weft/call.hpp>

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// The caller's side of calls. A call is a message, and is charged here for its reply, which therefore needs no credit
/// and comes on the control lane.
class Calls {
public:
    explicit Calls(const Toolkit& kit) noexcept : kit_(kit) {}

    Status post(const Roster& group, Peer destination, const CallBytes& call, const Completion& completion,
                Origin origin);

    void on_reply(PeerState& peer, const wire::ReplyHead& head, Bytes data);

    /// Ends the calls to one peer, or all if it is null, once their arguments are no longer offered.
    void abandon(const PeerState* peer, const Status& status);

    bool give_up(std::uint64_t id, Code why);
    void explain(Reasons& reasons);

    [[nodiscard]] bool empty() const noexcept { return calls_.empty(); }

private:
    struct Pending {
        std::uint64_t id = 0;
        PeerState* peer = nullptr;
        HandlerId handler = 0;
        std::byte* result = nullptr;
        std::size_t result_size = 0;
        std::size_t missing = 0;
        bool answered = false;
        bool offering = false;  // the reply may overtake the word that the argument is free
        std::uint64_t offer = 0;
        Status failure = {};
        Notifier notifier = {};
        Deadlines::Timer timer = {};
        Context::Charge charge = {};
        Ledger::Entry entry = {};  // while it is offering
    };

    bool offer_argument(Pending& call, std::uint32_t subject, const wire::CallHead& head, Bytes argument,
                        Origin origin);
    static void fail_call(Pending& call, Code code, std::string_view cause);
    void end_if_over(Pending& call);

    Toolkit kit_;
    Pool<Pending> calls_;
};

}  // namespace weft::detail
