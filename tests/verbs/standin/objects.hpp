#pragma once

#include "standin.hpp"

#include <cerrno>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <stdexcept>
#include <utility>

// What lies behind the handles. One lock guards it all.
namespace standin {

__extension__ using Wide = __int128;

inline constexpr std::uint32_t most_pieces = 4;  // of a work request

struct Context;
struct MemoryRegion;
struct QueuePair;

struct Device {
    ibv_device handle{};
    Adapter is;
    std::map<std::uint32_t, QueuePair*> pairs;
    std::map<std::uint32_t, MemoryRegion*> regions;  // by local key
    std::uint32_t next_pair = 0x100;                 // so that numbers repeat from one adapter to the next
    std::size_t locked_bytes = 0;
    std::optional<std::pair<ibv_wc_status, std::uint32_t>> doom;

    // The kernel's account of the clock, as of a tick. Times are scaled up by the shift.
    Wide account_tick = 0;
    Wide account_time = 0;
    std::uint32_t mult = 0;
};

struct Object {
    explicit Object(const char* what) : kind(what) {}
    Object(const Object&) = delete;
    Object& operator=(const Object&) = delete;
    virtual ~Object() = default;

    const char* kind;
    Context* context = nullptr;
    std::vector<Object*> uses;
    int users = 0;
    std::int64_t unacknowledged = 0;  // events of either sort
};

/// An eventfd that counts the events in a queue.
class Doorbell {
public:
    Doorbell();
    Doorbell(const Doorbell&) = delete;
    Doorbell& operator=(const Doorbell&) = delete;
    ~Doorbell();

    [[nodiscard]] int descriptor() const { return descriptor_; }
    void ring() const;
    /// Refuses with EAGAIN if it has not been rung.
    void answer() const;

private:
    int descriptor_;
};

struct Context : Object {
    Context() : Object("a context") {}
    verbs_context handle{};
    Device* device = nullptr;
    Doorbell doorbell;
    std::deque<std::pair<ibv_async_event, Object*>> events;
    int open_polls = 0;
};

struct Domain : Object {
    Domain() : Object("a protection domain") {}
    ibv_pd handle{};
};

struct MemoryRegion : Object {
    MemoryRegion() : Object("a memory region") {}
    ibv_mr handle{};
    std::uint64_t first_address = 0;
    unsigned access = 0;
};

struct AddressHandle : Object {
    AddressHandle() : Object("an address handle") {}
    ibv_ah handle{};
    ibv_ah_attr address{};
};

struct CompletionQueue;

struct Channel : Object {
    Channel() : Object("a completion channel") {}
    ibv_comp_channel handle{};
    Doorbell doorbell;
    std::deque<CompletionQueue*> events;
};

struct Completion {
    ibv_wc fields{};
    QueuePair* pair = nullptr;  // null once that is destroyed
    std::uint64_t frees = 0;    // the send queue's slots up to this number
    std::uint64_t tick = 0;
};

struct CompletionQueue : Object {
    CompletionQueue() : Object("a completion queue") {}
    ibv_cq_ex handle{};
    Channel* channel = nullptr;
    std::uint64_t fields = 0;
    std::deque<Completion> entries;
    bool armed = false;
    bool broken = false;
    bool polling = false;
    std::optional<Completion> current;
};

struct Receive {
    std::uint64_t id = 0;
    std::vector<ibv_sge> pieces;
};

struct SharedQueue : Object {
    SharedQueue() : Object("a shared receive queue") {}
    ibv_srq handle{};
    std::uint32_t depth = 0;
    std::deque<Receive> receives;
};

struct Request {
    ibv_send_wr fields{};
    std::vector<ibv_sge> pieces;
    std::vector<std::byte> bytes;  // of a send or an inline write, as they were when it was posted
    ibv_ah_attr address{};         // of a datagram
    bool has_data = false;
};

struct QueuePair : Object {
    QueuePair() : Object("a queue pair") {}
    ibv_qp_ex handle{};
    ibv_qp_cap capacity{};
    ibv_qp_attr set{};
    bool signals_all = false;
    std::uint64_t extended_operations = 0;
    CompletionQueue* send_queue = nullptr;
    CompletionQueue* receive_queue = nullptr;
    SharedQueue* shared = nullptr;
    std::deque<Receive> receives;
    bool has_heard = false;

    std::deque<Request> slots;  // taken until a completion of theirs, or a later one, has been polled
    std::uint64_t freed = 0;
    std::uint64_t executed = 0;
    std::optional<std::vector<Request>> building;

    [[nodiscard]] ibv_qp_state state() const { return handle.qp_base.state; }
    [[nodiscard]] bool connected() const { return handle.qp_base.qp_type == IBV_QPT_RC; }
    [[nodiscard]] Device& device() const { return *context->device; }
};

struct Function {
    std::size_t calls = 0;
    std::size_t refused_from = 0;
    std::size_t refusals = 0;
    int error = 0;
};

struct World {
    std::deque<Device> devices;
    std::map<const void*, std::unique_ptr<Object>> objects;  // by handle
    std::set<ibv_device**> device_lists;
    std::map<std::string, Function, std::less<>> functions;
    std::vector<std::string> offences;
    Tally tally;

    std::set<QueuePair*> waiting;
    bool held = false;
    std::function<int(std::size_t)> copies;
    std::uint32_t next_key = 0x1000;

    std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
    std::chrono::nanoseconds advanced{};
};

World& world();
std::mutex& world_mutex();
Device& device_named(std::string_view name);

/// Ends a call with an error. It has a text if the caller is to blame.
struct Refusal : std::runtime_error {
    explicit Refusal(int number, const char* rule = "") : std::runtime_error(rule), error(number) {}
    int error;
};

inline void require(bool holds, const char* rule, int error = EINVAL) {
    if (!holds) throw Refusal(error, rule);
}

void report(std::string_view function, std::string_view rule);
void count_call(std::string_view function);

/// Runs the body of one of the library's functions, and returns 0 or its error, which is left in `errno` too.
template <class Body>
int call(std::string_view function, Body body) {
    const std::scoped_lock lock(world_mutex());
    try {
        count_call(function);
        body();
        return 0;
    } catch (const Refusal& refusal) {
        if (*refusal.what() != '\0') report(function, refusal.what());
        return errno = refusal.error;
    }
}

/// For a function that returns a handle, or null.
template <class Body>
auto create(std::string_view function, Body body) {
    decltype(body()) made{};
    call(function, [&] { made = body(); });
    return made;
}

template <class Kind>
Kind& find(const void* handle) {
    const auto found = world().objects.find(handle);
    auto* const object = found == world().objects.end() ? nullptr : dynamic_cast<Kind*>(found->second.get());
    require(object != nullptr, "a handle must be of the right kind, and not destroyed");
    return *object;
}

/// A new object, which `uses` others of one context. They cannot be destroyed before it.
template <class Kind>
Kind& add(std::vector<Object*> uses) {
    std::erase(uses, nullptr);
    auto object = std::make_unique<Kind>();
    Kind& added = *object;
    added.context = uses.front()->context;
    for (const Object* used : uses) require(used->context == added.context, "objects must share their context");
    for (Object* used : uses) ++used->users;
    added.uses = std::move(uses);
    world().objects.emplace(&added.handle, std::move(object));
    return added;
}

/// Takes an object out of the world, if it may be destroyed.
std::unique_ptr<Object> remove(const void* handle);

// devices.cpp
const Port& port_of(const Device& device, std::uint32_t number);
ibv_gid parse(const Gid& gid);
bool is_ipv4(const ibv_gid& gid);
void post_event(Object& about, ibv_event_type type, int port = 0);
/// Null unless the key covers the piece, in this domain and with these rights.
std::byte* resolve(const QueuePair& pair, const ibv_sge& piece, unsigned access);

// clock.cpp
void start_clock(Device& device);
std::uint64_t read_counter(const Device& device);
int query_clock(ibv_context* context, ibv_values_ex* values);

// completions.cpp
void offer_completion_calls(Context& context);
void complete(CompletionQueue& queue, Completion completion);

// queue_pairs.cpp
ibv_qp* create_extended_pair(ibv_context* context, ibv_qp_init_attr_ex* wanted);

// posting.cpp
void offer_posting_calls(Context& context);
void offer_extended_posting(QueuePair& pair);
void free_slots(QueuePair& pair, const Completion& completion);

// wire.cpp
void run(QueuePair& pair);
void run_waiting();
void break_pair(QueuePair& pair);

}  // namespace standin
