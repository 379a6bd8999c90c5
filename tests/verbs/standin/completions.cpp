// Completion queues and channels.

#include "objects.hpp"

#include <algorithm>

namespace standin {
namespace {

ibv_cq_ex* create_queue(ibv_context* context, const ibv_cq_init_attr_ex& wanted) {
    auto& own = find<Context>(context);
    const auto most = static_cast<std::uint32_t>(own.device->is.limits.completions);
    require(wanted.cqe >= 1 && wanted.cqe <= most, "the size must be from 1 to max_cqe");
    require(wanted.comp_vector == 0, "the vector must be below num_comp_vectors");
    Channel* const channel = wanted.channel != nullptr ? &find<Channel>(wanted.channel) : nullptr;
    auto& queue = add<CompletionQueue>({&own, channel});
    queue.channel = channel;
    queue.fields = wanted.wc_flags;
    queue.handle.context = context;
    queue.handle.channel = wanted.channel;
    queue.handle.cq_context = wanted.cq_context;
    queue.handle.cqe = static_cast<int>(wanted.cqe);
    return &queue.handle;
}

std::optional<Completion> take(CompletionQueue& queue) {
    if (queue.broken) throw Refusal(EIO);
    if (queue.entries.empty()) return std::nullopt;
    const Completion completion = queue.entries.front();
    queue.entries.pop_front();
    if (completion.pair != nullptr) free_slots(*completion.pair, completion);
    return completion;
}

int poll_queue(ibv_cq* cq, int most, ibv_wc* into) {
    int count = 0;
    const int error = call("ibv_poll_cq", [&] {
        auto& queue = find<CompletionQueue>(cq);
        require(!queue.polling, "an extended poll is open");
        while (count < most) {
            const std::optional<Completion> completion = take(queue);
            if (!completion) break;
            into[count++] = completion->fields;
        }
    });
    return error == 0 ? count : -error;
}

int arm_queue(ibv_cq* cq, int solicited_only) {
    return call("ibv_req_notify_cq", [&] {
        auto& queue = find<CompletionQueue>(cq);
        require(queue.channel != nullptr && solicited_only == 0, "it needs a channel, and nothing here is solicited");
        queue.armed = true;
    });
}

bool step(CompletionQueue& queue) {
    queue.current.reset();
    queue.current = take(queue);
    if (!queue.current) return false;
    queue.handle.wr_id = queue.current->fields.wr_id;
    queue.handle.status = queue.current->fields.status;
    return true;
}

int start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
    bool found = false;
    const int error = call("ibv_start_poll", [&] {
        auto& queue = find<CompletionQueue>(cq);
        require(attributes != nullptr && attributes->comp_mask == 0, "it needs attributes, with an empty comp_mask");
        require(!queue.polling, "the last poll was not ended");
        require((queue.fields & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP) != 0, "rxe's is faulty, so it is only for stamps");
        found = queue.polling = step(queue);
        if (found) ++queue.context->open_polls;
    });
    return error != 0 || found ? error : ENOENT;
}

int next_poll(ibv_cq_ex* cq) {
    bool found = false;
    const int error = call("ibv_next_poll", [&] {
        auto& queue = find<CompletionQueue>(cq);
        require(queue.current.has_value(), "it must follow a start or a next that succeeded");
        found = step(queue);
    });
    return error != 0 || found ? error : ENOENT;
}

void end_poll(ibv_cq_ex* cq) {
    call("ibv_end_poll", [&] {
        auto& queue = find<CompletionQueue>(cq);
        require(queue.polling, "it must follow a start that succeeded");
        queue.polling = false;
        queue.current.reset();
        --queue.context->open_polls;
    });
}

Completion current(ibv_cq_ex* cq, std::uint64_t field) {
    return create("ibv_wc_read", [&] {
        const auto& queue = find<CompletionQueue>(cq);
        require(queue.current.has_value(), "there is no current completion");
        require((queue.fields & field) == field, "the queue was not created with this field");
        return *queue.current;
    });
}

template <auto Member, std::uint64_t Field = 0>
auto read_field(ibv_cq_ex* cq) {
    return current(cq, Field).fields.*Member;
}

ibv_cq_ex* create_extended_queue(ibv_context* context, ibv_cq_init_attr_ex* wanted) {
    return create("ibv_create_cq_ex", [&] {
        require((wanted->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK) == 0,
                "with the wall clock, a busy driver loses completions");
        const bool stamped = (wanted->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP) != 0;
        if (stamped && !find<Context>(context).device->is.clock) throw Refusal(EOPNOTSUPP);
        ibv_cq_ex* const queue = create_queue(context, *wanted);
        queue->start_poll = start_poll;
        queue->next_poll = next_poll;
        queue->end_poll = end_poll;
        queue->read_opcode = read_field<&ibv_wc::opcode>;
        queue->read_vendor_err = read_field<&ibv_wc::vendor_err>;
        queue->read_wc_flags = read_field<&ibv_wc::wc_flags>;
        queue->read_byte_len = read_field<&ibv_wc::byte_len, IBV_WC_EX_WITH_BYTE_LEN>;
        queue->read_qp_num = read_field<&ibv_wc::qp_num, IBV_WC_EX_WITH_QP_NUM>;
        queue->read_src_qp = read_field<&ibv_wc::src_qp, IBV_WC_EX_WITH_SRC_QP>;
        queue->read_imm_data = [](ibv_cq_ex* cq) { return current(cq, IBV_WC_EX_WITH_IMM).fields.imm_data; };
        queue->read_completion_ts = [](ibv_cq_ex* cq) { return current(cq, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP).tick; };
        return queue;
    });
}

}  // namespace

void offer_completion_calls(Context& context) {
    context.handle.context.ops.poll_cq = poll_queue;
    context.handle.context.ops.req_notify_cq = arm_queue;
    if (context.device->is.extended) context.handle.create_cq_ex = create_extended_queue;
}

void complete(CompletionQueue& queue, Completion completion) {
    if (queue.broken) return;
    if (std::cmp_equal(queue.entries.size(), queue.handle.cqe)) {
        report("ibv_create_cq", "the queue was too small, and has overrun");
        queue.broken = true;
        post_event(queue, IBV_EVENT_CQ_ERR);
        return;
    }
    ibv_wc& fields = completion.fields;
    fields.qp_num = completion.pair->handle.qp_base.qp_num;
    completion.tick = read_counter(*queue.context->device);
    if (fields.status != IBV_WC_SUCCESS) {  // the rest is undefined, and so it misleads
        fields.opcode = fields.opcode == IBV_WC_RECV ? IBV_WC_SEND : IBV_WC_RECV;
        fields.byte_len = fields.imm_data = fields.wc_flags = UINT32_MAX;
        completion.tick = UINT64_MAX / 3;
    }
    queue.entries.push_back(completion);
    if (std::exchange(queue.armed, false)) {
        queue.channel->events.push_back(&queue);
        queue.channel->doorbell.ring();
    }
}

}  // namespace standin

using namespace standin;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    return create("ibv_create_comp_channel", [&] {
        auto& channel = add<Channel>({&find<Context>(context)});
        channel.handle = {context, channel.doorbell.descriptor(), 0};
        return &channel.handle;
    });
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    return call("ibv_destroy_comp_channel", [&] { remove(channel); });
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel, int comp_vector) {
    return create("ibv_create_cq", [&] {
        ibv_cq_init_attr_ex wanted{};
        wanted.cqe = static_cast<std::uint32_t>(cqe);
        wanted.cq_context = cq_context;
        wanted.channel = channel;
        wanted.comp_vector = static_cast<std::uint32_t>(comp_vector);
        return ibv_cq_ex_to_cq(create_queue(context, wanted));
    });
}

int ibv_destroy_cq(ibv_cq* cq) {
    return call("ibv_destroy_cq", [&] {
        auto& queue = find<CompletionQueue>(cq);
        require(!queue.polling, "the last poll was not ended");
        const std::unique_ptr<Object> removed = remove(cq);
        if (queue.channel == nullptr) return;
        for (auto unread = std::erase(queue.channel->events, &queue); unread > 0; --unread) {
            queue.channel->doorbell.answer();
        }
    });
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    const int error = call("ibv_get_cq_event", [&] {
        auto& own = find<Channel>(channel);
        own.doorbell.answer();
        CompletionQueue& queue = *own.events.front();
        own.events.pop_front();
        ++queue.unacknowledged;
        *cq = ibv_cq_ex_to_cq(&queue.handle);
        *cq_context = queue.handle.cq_context;
    });
    return error == 0 ? 0 : -1;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
    call("ibv_ack_cq_events",
         [&] { require((find<CompletionQueue>(cq).unacknowledged -= nevents) >= 0, "an event is acknowledged once"); });
}
