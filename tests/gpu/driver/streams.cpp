// The stand-in's streams, events and copies.

#include "gpu/driver/objects.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

namespace test::cuda {
namespace {

OpaqueStream& stream_of(Stream stream) {
    require(world().streams.contains(stream), "a stream exists, and is not the default one");
    require(stream->context == current_context(), "a stream is used in its own context");
    return *stream;
}

StandinEvent& event_of(Event event) {
    require(world().events.contains(event), "an event exists");
    return *world().events[event];
}

void enqueue(Stream stream, std::function<bool()> work) {
    stream_of(stream).queue.push_back({std::move(work), static_cast<unsigned>(world().random() % 6)});
}

void poll_stream(OpaqueStream& stream) {
    for (; !stream.queue.empty(); stream.queue.pop_front(), ++stream.done) {
        OpaqueStream::Work& first = stream.queue.front();
        if (first.delay != 0) {
            --first.delay;
            return;
        }
        if (!first.run()) return;
    }
}

Result unless_faulted(Result result) {
    return world().state.has_faulted ? illegal_address : result;
}

std::uint64_t id_at(Address address) {
    const auto* const found = allocation_at(address);
    return found != nullptr ? found->second.id : 0;
}

void copy_now(const Copy2d& copy) {
    for (std::size_t row = 0; row < copy.height; ++row) {
        const Address to = copy.to.address + row * copy.to.pitch;
        const Address from = copy.from.address + row * copy.from.pitch;
        require(to + copy.width <= from || from + copy.width <= to, "the two sides of a copy do not overlap");
        std::memcpy(contents_at(to, copy.width), contents_at(from, copy.width), copy.width);
    }
}

Result enqueue_copy(const Copy2d& copy, Stream stream) {
    const std::scoped_lock lock(world().mutex);
    State& state = world().state;
    if (state.has_faulted) return illegal_address;
    const auto is_here = [](Address address) {
        const auto* const found = allocation_at(address);
        return found != nullptr && found->second.kind != Allocation::Kind::pinned &&
               found->second.context == current_context();
    };
    require(is_here(copy.to.address) || is_here(copy.from.address), "a copy runs in the context of one of its sides");
    if (allocation_at(copy.to.address) == nullptr || allocation_at(copy.from.address) == nullptr)
        state.pageable_bytes += copy.width * copy.height;
    const auto* const source = allocation_at(copy.from.address);
    const bool is_from_host = source == nullptr || source->second.kind == Allocation::Kind::pinned;
    if (state.is_shared && is_from_host && copy.height == 1 && copy.width <= 65'536) {
        ++state.time_slices_awaited;
        std::this_thread::sleep_for(std::chrono::microseconds(140));
    }
    state.most_copies_in_flight = std::max(state.most_copies_in_flight, ++world().copies_in_flight);
    enqueue(stream, [copy, to = id_at(copy.to.address), from = id_at(copy.from.address)] {
        require(id_at(copy.to.address) == to && id_at(copy.from.address) == from, "memory outlives its copies");
        if (!world().state.has_faulted) copy_now(copy);
        --world().copies_in_flight;
        return true;
    });
    return success;
}

}  // namespace

void finish_all_in(Context context) {
    for (const auto& [handle, stream] : world().streams) {
        if (stream->context != context) continue;
        for (std::size_t polls = 8 * stream->queue.size(); polls != 0; --polls) poll_stream(*stream);
        require(stream->queue.empty(), "a call that waits for all kernels is not made while one waits for the host");
    }
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cuStreamCreate(Stream* stream, unsigned flags) {
    const std::scoped_lock lock(world().mutex);
    require(flags == stream_non_blocking, "a stream does not wait for the default one");
    const auto made = std::make_shared<OpaqueStream>(OpaqueStream{current_context()});
    world().streams[*stream = made.get()] = made;
    ++world().state.objects;
    return success;
}

Result cuStreamCreateWithPriority(Stream* stream, unsigned flags, int /*priority*/) {
    return cuStreamCreate(stream, flags);
}

Result cuStreamDestroy_v2(Stream stream) {
    const std::scoped_lock lock(world().mutex);
    require(stream_of(stream).queue.empty() || world().state.has_faulted, "a stream's work is waited for");
    world().state.objects -= world().streams.erase(stream);
    return success;
}

Result cuStreamSynchronize(Stream stream) {
    for (; stream != nullptr; std::this_thread::yield()) {
        const std::scoped_lock lock(world().mutex);
        for (int polls = 0; polls < 64; ++polls) poll_stream(stream_of(stream));
        if (stream->queue.empty()) return unless_faulted(success);
    }
    return success;
}

Result cuEventCreate(Event* event, unsigned /*flags*/) {
    const std::scoped_lock lock(world().mutex);
    auto made = std::make_unique<StandinEvent>(StandinEvent{current_context()});
    *event = made.get();
    world().events[*event] = std::move(made);
    ++world().state.objects;
    return success;
}

Result cuEventDestroy_v2(Event event) {
    const std::scoped_lock lock(world().mutex);
    event_of(event);
    world().state.objects -= world().events.erase(event);
    return success;
}

Result cuEventRecord(Event event, Stream stream) {
    const std::scoped_lock lock(world().mutex);
    require(event_of(event).context == stream_of(stream).context, "an event is recorded in its own context");
    event_of(event) = {stream->context, world().streams[stream], stream->done + stream->queue.size()};
    return unless_faulted(success);
}

Result cuEventQuery(Event event) {
    const std::scoped_lock lock(world().mutex);
    const StandinEvent& recorded = event_of(event);
    if (recorded.stream) poll_stream(*recorded.stream);
    return unless_faulted(recorded.stream && recorded.stream->done < recorded.position ? not_ready : success);
}

Result cuStreamWaitValue32_v2(Stream stream, Address address, std::uint32_t least, unsigned /*flags*/) {
    const std::scoped_lock lock(world().mutex);
    auto* const word = reinterpret_cast<std::uint32_t*>(contents_at(address, sizeof(least)));
    enqueue(stream, [word, least] { return std::atomic_ref(*word).load() >= least; });
    return success;
}

Result cuLaunchHostFunc(Stream stream, void (*function)(void*), void* user) {
    const std::scoped_lock lock(world().mutex);
    enqueue(stream, [function, user] {
        function(user);
        return true;
    });
    return success;
}

Result cuMemcpy(Address to, Address from, std::size_t size) {
    const std::scoped_lock lock(world().mutex);
    current_context();
    copy_now({{.address = from}, {.address = to}, size, 1});
    return unless_faulted(success);
}

Result cuMemcpyAsync(Address to, Address from, std::size_t size, Stream stream) {
    return enqueue_copy({{.address = from}, {.address = to}, size, 1}, stream);
}

Result cuMemcpy2DAsync_v2(const Copy2d* copy, Stream stream) {
    require(copy->from.type == MemoryType::unified && copy->to.type == MemoryType::unified, "addresses are unified");
    require(std::min(copy->from.pitch, copy->to.pitch) >= copy->width, "a pitch is at least the width");
    return enqueue_copy(*copy, stream);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace test::cuda
