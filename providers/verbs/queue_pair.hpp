#pragma once

#include "verbs/device.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::detail::verbs {

/// The resources and limits that all of a worker's RC queue pairs share.
struct PairResources {
    /// Probes the device's capabilities by creating a queue pair. Throws if it cannot create any.
    PairResources(const Device& their_device, ibv_cq* their_completions, ibv_srq* their_receives, std::size_t room,
                  bool with_rma);

    /// Null, with `errno` set, on failure.
    [[nodiscard]] ibv_qp* create() const noexcept;

    const Device& device;
    ibv_cq* completions;
    ibv_srq* receives;
    bool rma;
    std::uint32_t depth;  // of each send queue, and a power of two
    std::uint32_t inline_limit = 0;
    bool extended = false;  // `ibv_wr_*` works

    // Entries of the completion queue. Unsignalled requests count too, because each completes if its queue pair fails.
    std::size_t budget;
    std::size_t free;
    std::size_t trailing = 0;  // unsignalled requests with no signalled one behind them to retire them
};

struct WorkRequest {
    ibv_wr_opcode opcode = IBV_WR_SEND;
    ibv_sge local = {};  // may be empty
    RemoteMemory remote = {};
    std::uint32_t immediate = 0;
    TransportRequest* operation = nullptr;  // if null, the request must fit inline, and is done once posted
    std::optional<Time>* acknowledged = nullptr;
};

/// A reliable connection to one peer, and the requests in its send queue.
class QueuePair {
public:
    /// Throws if the queue pair cannot be created.
    QueuePair(PairResources& resources, std::uint32_t first_packet);
    ~QueuePair();
    QueuePair(const QueuePair&) = delete;
    QueuePair& operator=(const QueuePair&) = delete;

    [[nodiscard]] std::uint32_t number() const noexcept { return number_; }
    [[nodiscard]] std::uint32_t first_packet() const noexcept { return first_packet_; }
    [[nodiscard]] bool has_operations() const noexcept { return operations_ != 0; }

    /// Moves the queue pair to RTR and then RTS. Throws if that fails.
    void connect(const Path& path, std::uint32_t their_number, std::uint32_t their_first_packet);

    Status post(const WorkRequest& request);

    /// "a send", "an RDMA read" or "an RDMA write".
    [[nodiscard]] std::string_view name_of(std::uint32_t request) const noexcept;

    /// Ends the request, and with it the unsignalled ones before it.
    void complete(std::uint32_t request, const Status& status, std::optional<Time> time);

    /// Moves the queue pair to the error state, so that the device flushes every outstanding request.
    void flush() noexcept;

    /// Destroys the queue pair, and ends the operations that are left.
    void abandon(const Status& status);

private:
    struct Slot {
        TransportRequest* operation = nullptr;
        std::optional<Time>* acknowledged = nullptr;
        ibv_wr_opcode opcode = IBV_WR_SEND;
    };

    [[nodiscard]] std::uint32_t held() const noexcept { return posted_ - ended_; }
    void set_trailing(std::uint32_t count) noexcept;
    int post_extended(const WorkRequest& request, std::uint64_t id, unsigned flags) noexcept;
    int post_plain(const WorkRequest& request, std::uint64_t id, unsigned flags) noexcept;

    PairResources& resources_;
    Handle<ibv_qp> pair_;
    ibv_qp_ex* extended_;
    std::uint32_t number_;
    std::uint32_t first_packet_;
    std::uint32_t posted_ = 0;  // these two wrap
    std::uint32_t ended_ = 0;
    std::uint32_t trailing_ = 0;
    std::uint32_t operations_ = 0;
    std::vector<Slot> slots_;
};

}  // namespace weft::detail::verbs
