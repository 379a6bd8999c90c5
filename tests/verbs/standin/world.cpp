// The objects' lives, and what tests see and change.

#include "objects.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace standin {

World& world() {
    static World only;
    return only;
}

std::mutex& world_mutex() {
    static std::mutex only;
    return only;
}

Device& device_named(std::string_view name) {
    for (Device& device : world().devices) {
        if (device.is.name == name) return device;
    }
    throw std::logic_error("no adapter is named " + std::string(name));
}

// Printed at once too, since the caller's failure may end the process.
void report(std::string_view function, std::string_view rule) {
    const std::string offence = std::string(function) + ": " + std::string(rule);
    if (std::ranges::count(world().offences, offence) != 0) return;
    std::fprintf(stderr, "stand-in: %s\n", offence.c_str());
    world().offences.push_back(offence);
}

void count_call(std::string_view function) {
    auto found = world().functions.find(function);
    if (found == world().functions.end()) found = world().functions.emplace(function, Function{}).first;
    Function& known = found->second;
    const std::size_t number = known.calls++;
    if (number >= known.refused_from && number - known.refused_from < known.refusals) throw Refusal(known.error);
}

std::unique_ptr<Object> remove(const void* handle) {
    auto& object = find<Object>(handle);
    require(object.users == 0, "an object must outlive those that use it", EBUSY);
    require(object.unacknowledged == 0, "it would wait for ever for an event to be acknowledged", EBUSY);
    Context& context = *object.context;
    auto unread = std::erase_if(context.events, [&](const auto& event) { return event.second == &object; });
    for (; unread > 0; --unread) context.doorbell.answer();
    for (Object* used : object.uses) --used->users;
    return std::move(world().objects.extract(handle).mapped());
}

Doorbell::Doorbell() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) {
    if (descriptor_ < 0) throw Refusal(errno);
}

Doorbell::~Doorbell() {
    if (close(descriptor_) != 0) report("close", "a descriptor of the library's is for the library to close");
}

void Doorbell::ring() const {
    eventfd_write(descriptor_, 1);
}

void Doorbell::answer() const {
    pollfd rung{descriptor_, POLLIN, 0};
    if (poll(&rung, 1, 0) != 1) {
        require((fcntl(descriptor_, F_GETFL) & O_NONBLOCK) != 0, "it would block, with no event to give", EAGAIN);
        throw Refusal(EAGAIN);
    }
    eventfd_t one = 0;
    eventfd_read(descriptor_, &one);
}

void plug_in(const std::vector<Adapter>& adapters) {
    const std::scoped_lock lock(world_mutex());
    for (const Adapter& adapter : adapters) {
        Device& device = world().devices.emplace_back();
        device.is = adapter;
        device.handle.node_type = IBV_NODE_CA;
        device.handle.transport_type = IBV_TRANSPORT_IB;
        adapter.name.copy(device.handle.name, sizeof device.handle.name - 1);
        start_clock(device);
    }
}

std::vector<std::string> unplug() {
    const std::scoped_lock lock(world_mutex());
    for (const auto& [handle, object] : world().objects) report("left behind", object->kind);
    if (!world().device_lists.empty()) report("left behind", "a list of devices");
    world().objects.clear();
    std::vector<std::string> offences = std::move(world().offences);
    world() = {};
    return offences;
}

Tally tally() {
    const std::scoped_lock lock(world_mutex());
    return world().tally;
}

std::size_t calls(std::string_view function) {
    const std::scoped_lock lock(world_mutex());
    return world().functions[std::string(function)].calls;
}

void refuse(std::string_view function, int error, std::size_t times, std::size_t spared) {
    const std::scoped_lock lock(world_mutex());
    Function& known = world().functions[std::string(function)];
    known = {known.calls, known.calls + spared, times, error};
}

void hold_wire(bool held) {
    const std::scoped_lock lock(world_mutex());
    world().held = held;
    run_waiting();
}

void copy_datagrams(std::function<int(std::size_t)> copies) {
    const std::scoped_lock lock(world_mutex());
    world().copies = std::move(copies);
}

void fail_next_request(std::string_view adapter, ibv_wc_status status, std::uint32_t vendor_error) {
    const std::scoped_lock lock(world_mutex());
    device_named(adapter).doom = {status, vendor_error};
}

void raise(std::string_view adapter, ibv_event_type event) {
    const std::scoped_lock lock(world_mutex());
    Device& device = device_named(adapter);
    if (event == IBV_EVENT_PORT_ERR || event == IBV_EVENT_PORT_ACTIVE) {
        device.is.ports.front().active = event == IBV_EVENT_PORT_ACTIVE;
    }
    for (const auto& [handle, object] : world().objects) {
        if (object->context->device != &device) continue;
        auto* const pair = dynamic_cast<QueuePair*>(object.get());
        switch (event) {
            case IBV_EVENT_QP_FATAL:
                if (pair == nullptr || !pair->connected()) break;
                post_event(*pair, event);
                break_pair(*pair);
                break;
            case IBV_EVENT_CQ_ERR:
                if (dynamic_cast<CompletionQueue*>(object.get()) != nullptr) post_event(*object, event);
                break;
            case IBV_EVENT_SRQ_ERR:
                if (dynamic_cast<SharedQueue*>(object.get()) != nullptr) post_event(*object, event);
                break;
            default:
                if (object.get() == object->context) post_event(*object, event, 1);
        }
    }
}

}  // namespace standin
