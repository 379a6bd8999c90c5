#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/context.hpp"
#include "protocol/link.hpp"
#include "protocol/notifier.hpp"
#include "protocol/outbox.hpp"
#include "wire/record.hpp"

#include <weft/worker.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace weft::detail {

/// The sender's side of messages over the eager limit. It offers the buffer, in the order of the message lane, and
/// keeps it until the receiver has read it by RMA or has pulled it in chunks.
class LargeSends {
public:
    LargeSends(Context& context, Link& link, Outbox& outbox, Callbacks& callbacks) noexcept
        : context_(context), link_(link), outbox_(outbox), callbacks_(callbacks) {}

    /// Without a completion the payload is copied.
    Status post(PeerState& peer, const Item& payload, const SendOptions& options, Origin origin);

    void on_pull(PeerState& peer, const wire::Pull& pull);
    void on_finished(PeerState& peer, const wire::Finished& finished);

    /// Sends the chunks that have been asked for.
    void push();

    void begin_flush();
    [[nodiscard]] bool flushed() const noexcept { return flushing_ == 0; }

    /// Ends the sends to one peer, or to all if it is null.
    void abandon(const PeerState* peer, const Status& status);

    [[nodiscard]] bool has_unsent() const noexcept { return !streaming_.empty(); }
    [[nodiscard]] bool empty() const noexcept { return transfers_.empty(); }

private:
    struct Part {
        Bytes bytes;
        std::size_t start = 0;
        std::unique_ptr<Registration> registration = {};
    };

    struct Transfer {
        std::uint64_t id = 0;
        PeerState* peer = nullptr;
        HandlerId handler = 0;
        std::size_t size = 0;
        std::vector<std::byte> copy = {};
        std::vector<Part> parts = {};  // after the copy, which they may have registered
        std::size_t charge = 0;
        Notifier notifier = {};
        bool flushing = false;
    };

    struct Stream {
        std::uint64_t id = 0;
        PeerState* peer = nullptr;
        wire::Pull rest;
        Stream* next = nullptr;
    };

    static void describe(Transfer& transfer, Parts parts, bool copy);
    std::size_t expose(Transfer& transfer, std::span<wire::Segment, wire::max_segments> segments);
    bool stream(Stream& stream);
    static void read(const Transfer& transfer, std::size_t offset, std::span<std::byte> into);
    void end(Transfer& transfer, const Status& status);

    Context& context_;
    Link& link_;
    Outbox& outbox_;
    Callbacks& callbacks_;
    Pool<Transfer> transfers_;
    Pool<Stream> streams_;
    List<Stream> streaming_;
    std::size_t flushing_ = 0;
};

}  // namespace weft::detail
