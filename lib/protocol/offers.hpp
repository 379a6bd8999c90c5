#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/context.hpp"
#include "protocol/link.hpp"
#include "protocol/reasons.hpp"
#include "protocol/region_state.hpp"
#include "wire/items.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace weft::detail {

inline std::size_t total_size(Parts parts) noexcept {
    std::size_t size = 0;
    for (const Bytes part : parts) size += part.size();
    return size;
}

/// Memory that one peer may fetch.
struct Offered {
    struct Part {
        Bytes bytes;
        std::size_t start = 0;
        RemoteMemory remote = {};
        std::unique_ptr<Registration> registration = {};
    };

    /// For memory in one part.
    [[nodiscard]] wire::Extent extent() const noexcept {
        return readable ? wire::Extent{id, size, parts[0].remote.address, parts[0].remote.keys}
                        : wire::Extent{id, size};
    }

    std::uint64_t id = 0;
    PeerState* peer = nullptr;
    std::size_t size = 0;
    std::vector<std::byte> copy = {};
    RegionUse region = {};
    std::vector<Part> parts = {};  // after the copy, which they may have registered
    bool readable = false;         // by RMA. If not, the peer pulls chunks, which always works.
    bool disowned = false;         // its operation was given up, and what is pulled comes as zeros

    /// Called once the memory is free, unless the offer is withdrawn. The peer cannot end an offer that has none.
    std::function<void(const Status&)> ended = {};
};

/// The side of a transfer that has the data. It keeps memory until the peer has read it by RMA or pulled it in chunks.
class Offers {
public:
    /// About what an offer costs.
    static constexpr std::size_t footprint = 256;

    Offers(Context& context, Link& link) noexcept : context_(context), link_(link) {}

    /// The caller tells the peer, in a record of its own.
    Offered& in_place(PeerState& peer, Parts parts, RegionUse region = {});
    /// The same, but the peer must pull it, so that it can be taken back.
    Offered& in_frames(PeerState& peer, Parts parts, RegionUse region = {});
    Offered& copy_of(PeerState& peer, Parts parts);
    /// Lets go of an operation's memory, unless the peer may read it by RMA. The offers still end by the peer's word.
    bool disown(std::span<const std::uint64_t> ids);
    void explain(Reasons& reasons);

    void end(Offered& offered, const Status& status);
    void withdraw(Offered& offered) { offers_.destroy(offered); }
    [[nodiscard]] Offered* find(std::uint64_t id) noexcept { return offers_.find(id); }

    void on_pull(PeerState& peer, const wire::Pull& pull);
    void on_finished(PeerState& peer, const wire::Finished& finished);

    /// Sends the chunks that have been asked for.
    void push();

    /// Ends the offers to one peer, or to all if it is null.
    void abandon(const PeerState* peer, const Status& status);

    [[nodiscard]] bool has_unsent() const noexcept { return !streaming_.empty(); }

private:
    struct Stream {
        std::uint64_t id = 0;
        PeerState* peer = nullptr;
        wire::Pull rest;
        Stream* next = nullptr;
    };

    bool expose(Offered& offered);
    bool stream(Stream& stream);

    Context& context_;
    Link& link_;
    Pool<Offered> offers_;
    Pool<Stream> streams_;
    List<Stream> streaming_;
};

}  // namespace weft::detail
