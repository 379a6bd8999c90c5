#pragma once

#include "protocol/control.hpp"
#include "wire/items.hpp"

#include <algorithm>
#include <span>
#include <string_view>

namespace weft::detail {

/// Answers one call, on the control lane.
class Replier {
public:
    Replier(Control& control, PeerState& peer, const wire::CallHead& call) noexcept
        : control_(control), peer_(peer), call_(call.call) {}

    void send(Bytes result) const {
        std::size_t offset = 0;
        do {
            const Bytes piece = result.subspan(offset, std::min(result.size() - offset, room()));
            control_.post(peer_, wire::Kind::reply, wire::ReplyHead{call_, 0, offset}, 0, piece);
            offset += piece.size();
        } while (offset < result.size());
    }

    /// A cause that does not fit a frame is cut short.
    void refuse(Code code, std::string_view cause) const {
        const wire::ReplyHead head{call_, static_cast<std::uint32_t>(code), 0};
        control_.post(peer_, wire::Kind::reply, head, 0, std::as_bytes(std::span(cause.substr(0, room()))));
    }

private:
    [[nodiscard]] std::size_t room() const noexcept {
        return peer_.body_limit - wire::record_header_size - sizeof(wire::ReplyHead);
    }

    Control& control_;
    PeerState& peer_;
    std::uint32_t call_;
};

}  // namespace weft::detail
