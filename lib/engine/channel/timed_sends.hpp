#pragma once

#include "engine/channel/link.hpp"
#include "engine/core/backlog.hpp"
#include "engine/core/ops.hpp"

#include <weft/timestamp.hpp>

namespace weft::detail {

/// Sends that ask for their timestamps. Each is an ordinary send of any kind whose record has a frame to itself. Its
/// operation has two children: one for that frame, and the send's own operation if it needs one.
class TimedSends {
public:
    TimedSends(Ops& ops, Link& link, const Backlog& backlog);

    /// `send(call)` posts the ordinary send, whose payload has `size` bytes.
    template <class Send>
    Status post(PeerState& peer, std::size_t size, SendTimestamps& result, const Post& call, Send send) {
        if (Status status = admit(peer, call); !status.done()) return status;
        const Completion none;
        const Post inner = begin(peer, result, call, none);
        return end_post(inner, send(inner), size > peer.path.eager_limit(), call.completion);
    }

private:
    class TimedSend;
    class TimedFrame;

    Status admit(const PeerState& peer, const Post& call) const;
    Post begin(PeerState& peer, SendTimestamps& result, const Post& call, const Completion& none);
    Status end_post(const Post& inner, const Status& posted, bool is_large, const Completion& completion);

    Ops& ops_;
    const Link& link_;
    const Backlog& backlog_;
};

}  // namespace weft::detail
