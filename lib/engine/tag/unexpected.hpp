#pragma once

#include "base/pool.hpp"
#include "engine/core/block_store.hpp"
#include "engine/core/groups.hpp"
#include "engine/core/peer_state.hpp"
#include "engine/rendezvous/records.hpp"
#include "engine/tag/matcher.hpp"
#include "engine/tag/records.hpp"

#include <weft/statistics.hpp>
#include <weft/tagged.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace weft::detail {

/// All of a tagged message that has arrived, but for its data.
struct TagArrival {
    /// What it takes from the budget for unexpected messages.
    [[nodiscard]] std::size_t cost() const noexcept { return tag_overhead + (is_rendezvous ? 0 : size); }
    [[nodiscard]] Envelope envelope() const noexcept {
        return {peer->id, {header.tag}, size, header.immediate.get(), time.get()};
    }

    PeerState* peer = nullptr;
    wire::tag::Header header;
    std::size_t size = 0;  // of the payload
    ArrivalTime time;
    bool is_rendezvous = false;  // its data is then an RTS
};

/// A tagged message that came before its receive.
struct Unexpected : UnexpectedEntry {
    static constexpr std::size_t inline_limit = 64;

    /// The data that has arrived so far is the first of these, and then the blocks.
    [[nodiscard]] Bytes inline_data() const noexcept { return Bytes(first_bytes).first(inline_size); }

    std::uint64_t id = 0;
    TagArrival arrival;
    std::array<std::byte, inline_limit> first_bytes{};
    BlockChain blocks;
    std::uint8_t inline_size = 0;
    bool is_claimed = false;  // and so no longer in the matcher
};

/// Owns the unexpected messages. Their memory is pooled, so it grows to the most that was ever needed at once, which
/// the senders' credit bounds, and after that a message allocates nothing.
class UnexpectedMessages {
public:
    UnexpectedMessages(Matcher& matcher, Statistics& statistics) : matcher_(matcher), statistics_(statistics) {}

    Unexpected& add(const Pattern& pattern, const TagArrival& arrival, Bytes data);
    void append(Unexpected& message, Bytes fragment) { store_.append(message.blocks, fragment); }
    void claim(Unexpected& message) noexcept;
    void remove(Unexpected& message);

    [[nodiscard]] Unexpected* find(std::uint64_t id) noexcept { return messages_.find(id); }
    /// The message whose RTS names this source, unless it has been claimed.
    [[nodiscard]] Unexpected* find_rts(PeerState& peer, std::uint64_t source);

    /// `visit` may remove any message.
    template <class Visit>
    void for_each(Visit visit) {
        messages_.for_each(visit);
    }

    /// A failure that counts the messages of one group, or of all, and `dropped` more. Done if there are none.
    /// Those of revoked groups are not counted.
    [[nodiscard]] Status describe(const Groups& groups, std::optional<GroupId> group, std::size_t dropped);

private:
    Matcher& matcher_;
    Statistics& statistics_;
    Pool<Unexpected> messages_;
    BlockStore store_{0};
};

}  // namespace weft::detail
