#pragma once

#include "verbs/device.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::detail::verbs {

/// What a worker's reliable queue pairs have in common.
struct PairCommons {
    /// Finds what the device can do by making a queue pair. Throws if it can make none.
    PairCommons(const Device& their_device, ibv_cq* their_completions, ibv_srq* their_receives, std::size_t room,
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

    // Room in the completion queue. Unsignalled requests take it too, since each completes if its pair fails.
    std::size_t budget;
    std::size_t free;
    std::size_t trailing = 0;  // unsignalled with no signalled one behind them, so that they may stay for good
};

struct WorkRequest {
    ibv_wr_opcode opcode = IBV_WR_SEND;
    ibv_sge local = {};  // may be empty
    RemoteMemory remote = {};
    std::uint32_t immediate = 0;
    Operation* operation = nullptr;  // if null, the request must fit inline, and is done once posted
    std::optional<Time>* acknowledged = nullptr;
};

/// A reliable connection to one peer, and the requests in its send queue.
class QueuePair {
public:
    /// Throws.
    QueuePair(PairCommons& commons, std::uint32_t first_packet);
    ~QueuePair();
    QueuePair(const QueuePair&) = delete;
    QueuePair& operator=(const QueuePair&) = delete;

    [[nodiscard]] std::uint32_t number() const noexcept { return number_; }
    [[nodiscard]] std::uint32_t first_packet() const noexcept { return first_packet_; }
    [[nodiscard]] bool has_operations() const noexcept { return operations_ != 0; }

    /// Makes it ready to receive and to send. Throws.
    void connect(const Path& path, std::uint32_t their_number, std::uint32_t their_first_packet);

    Status post(const WorkRequest& request);

    /// "a send", "an RDMA read" or "an RDMA write".
    [[nodiscard]] std::string_view name_of(std::uint32_t request) const noexcept;

    /// Ends the request, and with it the unsignalled ones before it.
    void complete(std::uint32_t request, const Status& status, std::optional<Time> time);

    /// Has the device fail every request that is left.
    void flush() noexcept;

    /// Destroys the queue pair, and ends the operations that are left.
    void abandon(const Status& status);

private:
    struct Slot {
        Operation* operation = nullptr;
        std::optional<Time>* acknowledged = nullptr;
        ibv_wr_opcode opcode = IBV_WR_SEND;
    };

    [[nodiscard]] std::uint32_t held() const noexcept { return posted_ - ended_; }
    void set_trailing(std::uint32_t count) noexcept;
    int post_extended(const WorkRequest& request, std::uint64_t id, unsigned flags) noexcept;
    int post_plain(const WorkRequest& request, std::uint64_t id, unsigned flags) noexcept;

    PairCommons& commons_;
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
