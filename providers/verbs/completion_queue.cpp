#include "verbs/completion_queue.hpp"

#include "base/text.hpp"

#include <cerrno>
#include <utility>

namespace weft::detail::verbs {
namespace {

/// One `ibv_start_poll` pass over an extended queue. `ibv_end_poll` must be called if and only if the start succeeded.
class Pass {
public:
    explicit Pass(ibv_cq_ex* queue) noexcept : queue_(queue) {}
    ~Pass() {
        if (begun_) ibv_end_poll(queue_);
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    /// Moves to the next completion, or returns an `errno`.
    int advance() noexcept {
        if (begun_) return ibv_next_poll(queue_);
        ibv_poll_cq_attr attributes{};
        const int error = ibv_start_poll(queue_, &attributes);
        begun_ = error == 0;
        return error;
    }

private:
    ibv_cq_ex* queue_;
    bool begun_ = false;
};

}  // namespace

CompletionQueue::CompletionQueue(const Device& device, std::size_t capacity, const TransportOptions& options)
    : device_(device) {
    if (options.wait_descriptor) {
        channel_ = device.own(ibv_create_comp_channel(device.context()), "ibv_create_comp_channel");
        device.set_nonblocking(channel_->fd);
    }
    const bool wants_stamps = options.timestamps == Timestamps::on || options.timestamps == Timestamps::nic;
    time_source_ = choose_time_source(options.timestamps, wants_stamps ? open_with_stamps(capacity) : "");
    if (queue_) return;
    queue_ = device.own(ibv_create_cq(device.context(), static_cast<int>(capacity), nullptr, channel_.get(), 0),
                        "ibv_create_cq");
}

// Returns the reason if it fails. The timestamps are raw ticks, because with the wall-clock flag mlx5 loses a
// completion when its clock is busy.
std::string CompletionQueue::open_with_stamps(std::size_t capacity) {
    if (std::string why = NicClock::why_absent(device_.context()); !why.empty()) return why;
    ibv_cq_init_attr_ex attributes{};
    attributes.cqe = static_cast<std::uint32_t>(capacity);
    attributes.channel = channel_.get();
    attributes.wc_flags =
        IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
    extended_ = ibv_create_cq_ex(device_.context(), &attributes);
    if (extended_ == nullptr) return std::string(device_.failure_of("ibv_create_cq_ex", errno).message());
    queue_.reset(ibv_cq_ex_to_cq(extended_));
    clock_.emplace(device_.context());
    return {};
}

std::size_t CompletionQueue::fill() {
    fetch();  // even after `arm` has, since a short batch must mean that the queue is empty
    if (clock_ && fetched_ != 0) clock_->keep_fresh();
    if (time_source_ == TimeSource::host && fetched_ != 0)
        polled_ = std::chrono::steady_clock::now().time_since_epoch();
    return fetched_;
}

std::optional<CompletionQueue::Entry> CompletionQueue::take() noexcept {
    if (fetched_ == 0) return std::nullopt;
    Entry entry{batch_[taken_], polled_};
    if (clock_ && entry.completion.status == IBV_WC_SUCCESS) entry.time = clock_->to_time(ticks_[taken_]);
    if (++taken_ == fetched_) taken_ = fetched_ = 0;
    return entry;
}

// The extended calls are used only for timestamps, because Soft-RoCE's lose completions before rdma-core 55.
void CompletionQueue::fetch() {
    if (fetched_ == batch_size) return;
    if (extended_ != nullptr) {
        fetch_with_stamps();
    } else if (const int count = ibv_poll_cq(get(), static_cast<int>(batch_size - fetched_), batch_.data() + fetched_);
               count >= 0) [[likely]] {
        fetched_ += static_cast<std::size_t>(count);
    } else if (!health_.failed()) {
        health_ = device_.failure_of("ibv_poll_cq", EIO);
    }
}

void CompletionQueue::fetch_with_stamps() {
    for (Pass pass(extended_); fetched_ < batch_size; ++fetched_) {
        if (const int error = pass.advance(); error != 0) {
            if (error != ENOENT && error != EBUSY && !health_.failed()) {
                health_ = device_.failure_of("polling the completion queue", error);
            }
            return;
        }
        ibv_wc& completion = batch_[fetched_];
        completion.wr_id = extended_->wr_id;
        completion.status = extended_->status;
        completion.qp_num = ibv_wc_read_qp_num(extended_);
        if (completion.status != IBV_WC_SUCCESS) {
            completion.vendor_err = ibv_wc_read_vendor_err(extended_);
            continue;
        }
        ticks_[fetched_] = ibv_wc_read_completion_ts(extended_);
        const WorkId::Kind kind = WorkId::unpack(completion.wr_id).kind;
        if (kind != WorkId::Kind::frame_in && kind != WorkId::Kind::connect_in) continue;
        completion.byte_len = ibv_wc_read_byte_len(extended_);
        completion.wc_flags = ibv_wc_read_wc_flags(extended_);
        if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) completion.imm_data = ibv_wc_read_imm_data(extended_);
    }
}

bool CompletionQueue::arm() {
    if (!channel_) return true;
    ibv_cq* queue = nullptr;
    void* context = nullptr;
    while (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) ibv_ack_cq_events(queue, 1);
    if (health_.failed()) return true;
    if (const int error = ibv_req_notify_cq(get(), 0); error != 0) {
        health_ = device_.failure_of("ibv_req_notify_cq", error);
        return false;
    }
    // A completion from before the notification request raises no event. Fetch it now, and keep it for the next poll.
    if (fetched_ == 0) fetch();
    return fetched_ == 0 && !health_.failed();
}

}  // namespace weft::detail::verbs
