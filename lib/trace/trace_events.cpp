#include "trace/trace_events.hpp"

#include "base/scramble.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

/// One JSON object. Its keys are plain words.
class JsonObject {
public:
    JsonObject& raw(std::string_view key, std::string_view value) {
        text_.append(text_.size() == 1 ? "\"" : ",\"").append(key).append("\":").append(value);
        return *this;
    }
    JsonObject& number(std::string_view key, std::integral auto value) { return raw(key, std::to_string(value)); }

    /// What is not plain ASCII becomes a question mark. Only a host's name can have any.
    JsonObject& text(std::string_view key, std::string value) {
        const auto is_odd = [](unsigned char byte) {
            return byte < 0x20 || byte > 0x7e || byte == '"' || byte == '\\';
        };
        std::ranges::replace_if(value, is_odd, '?');
        return raw(key, '"' + value + '"');
    }

    JsonObject& microseconds(std::string_view key, Time time) {
        const std::int64_t nanoseconds = std::max<std::int64_t>(time.count(), 0);
        std::string fraction = std::to_string(1000 + nanoseconds % 1000);
        fraction[0] = '.';
        return raw(key, std::to_string(nanoseconds / 1000) + fraction);
    }

    [[nodiscard]] std::string close() const { return text_ + '}'; }

private:
    std::string text_ = "{";
};

std::string contents_of(const Event& frame, const ModuleTable& modules) {
    if (frame.bytes == 0) return "credit";
    const Module* const module = modules[wire::module_of(frame.detail)];
    return module != nullptr ? module->label_of(frame.detail) : "control";
}

/// The id of a flow event, the same at sender and receiver. Viewers need a number that a double holds exactly.
std::uint64_t arrow_id(std::uint64_t job, Peer from, Peer to, std::uint64_t number) noexcept {
    const auto word = [](Peer peer) { return peer.rank().value() | std::uint64_t{peer.worker()} << 32U; };
    return scramble(scramble(scramble(job ^ word(from)) ^ word(to)) ^ number) >> 12U;
}

class EventWriter {
public:
    EventWriter(const TracedRank& rank, const TraceFile::Add& add) noexcept : rank_(rank), add_(add) {}

    void write_heading() const {
        std::uint64_t dropped = 0;
        for (const Recorder* const worker : rank_.workers) dropped += worker->dropped();
        const auto metadata = [&](const char* name, const JsonObject& arguments) {
            add_(JsonObject()
                     .text("ph", "M")
                     .text("name", name)
                     .number("pid", rank_.process)
                     .number("tid", 0)
                     .raw("args", arguments.close())
                     .close());
        };
        metadata("process_name", JsonObject().text("name", rank_.name));
        metadata("process_sort_index", JsonObject().number("sort_index", rank_.process));
        metadata("weft", JsonObject()
                             .number("rank", rank_.rank.value())
                             .number("events_dropped", dropped)
                             .number("clock_offset_ns", rank_.alignment.first.offset.count())
                             .number("clock_bound_ns", rank_.alignment.bound().count()));
    }

    void write(const Event& event, Peer self) {
        JsonObject arguments;
        if (rank_.workers.size() > 1) arguments.number("worker", self.worker());
        switch (event.kind) {
            case Event::Kind::send:
            case Event::Kind::receive: write_frame(event, self, arguments); break;
            case Event::Kind::handler:
                arguments.text("from", name_of(event.peer))
                    .number("messages", event.count)
                    .number("bytes", event.bytes);
                if (group_of(event.number) != 0) arguments.number("group", group_of(event.number));
                write_slice(event, "handler", "handler " + std::to_string(handler_of(event.number)), arguments);
                break;
            case Event::Kind::wait:
                write_slice(event, "wait", std::string(name_of(static_cast<Awaited>(event.detail))), arguments);
                break;
            case Event::Kind::stall: write_stall(event, self, arguments);
        }
    }

private:
    [[nodiscard]] JsonObject begin(const char* phase, const Event& event, const char* category, const std::string& name,
                                   Time time) const {
        return JsonObject()
            .text("ph", phase)
            .text("cat", category)
            .text("name", name)
            .number("pid", rank_.process)
            .number("tid", event.thread)
            .microseconds("ts", rank_.alignment(time));
    }

    void write_slice(const Event& event, const char* category, const std::string& name, const JsonObject& arguments) {
        add_(begin("X", event, category, name, event.begin)
                 .microseconds("dur", rank_.alignment(event.end) - rank_.alignment(event.begin))
                 .raw("args", arguments.close())
                 .close());
    }

    void write_frame(const Event& event, Peer self, JsonObject& arguments) {
        const bool sent = event.kind == Event::Kind::send;
        arguments.text(sent ? "to" : "from", name_of(event.peer)).number("bytes", event.bytes);
        write_slice(event, "frame", (sent ? "send " : "receive ") + contents_of(event, rank_.modules), arguments);
        if (event.peer.is_connection()) return;

        // An arrow belongs to the innermost slice around it, so it lies just inside this one.
        constexpr Time inside{2};
        const std::uint64_t number = std::uint64_t{event.number} << 1U | (event.is_control ? 1U : 0U);
        JsonObject arrow = begin(sent ? "s" : "f", event, "arrow", "frame", std::min(event.begin + inside, event.end));
        arrow.number("id", arrow_id(rank_.job, sent ? self : event.peer, sent ? event.peer : self, number));
        if (!sent) arrow.text("bp", "e");
        add_(arrow.close());
    }

    // Stalls overlap each other and the threads' slices, so each is an asynchronous pair.
    void write_stall(const Event& event, Peer self, const JsonObject& arguments) {
        const std::string name = "stalled on " + name_of(event.peer);
        const std::string id = std::to_string(arrow_id(rank_.job, self, event.peer, ++stalls_));
        add_(begin("b", event, "stall", name, event.begin).text("id", id).raw("args", arguments.close()).close());
        add_(begin("e", event, "stall", name, event.end).text("id", id).close());
    }

    const TracedRank& rank_;
    const TraceFile::Add& add_;
    std::uint64_t stalls_ = 0;
};

}  // namespace

void write_trace_events(const TracedRank& rank, const TraceFile::Add& add) {
    EventWriter writer(rank, add);
    writer.write_heading();
    for (std::size_t worker = 0; worker < rank.workers.size(); ++worker) {
        const Peer self(rank.rank, static_cast<std::uint16_t>(worker));
        for (const Event& event : rank.workers[worker]->events()) writer.write(event, self);
    }
}

}  // namespace weft::detail
