#pragma once

#include "device/cuda_api.hpp"
#include "gpu/driver/standin.hpp"

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

// What the parts of the stand-in share. One lock guards all of it.
namespace weft::detail::cuda {

struct OpaqueContext {
    int device = 0;
    std::uint64_t id = 0;  // a reset changes it
    unsigned retained = 0;
};

struct OpaqueStream {
    struct Work {
        std::function<bool()> run;  // false if it must wait
        unsigned delay = 0;         // in polls
    };

    Context context = nullptr;
    std::deque<Work> queue = {};
    std::uint64_t done = 0;
};

}  // namespace weft::detail::cuda

namespace test::cuda {

using namespace weft::detail::cuda;

inline constexpr Result invalid_value = 1;
inline constexpr Result no_device = 100;
inline constexpr Result invalid_context = 201;
inline constexpr Result already_mapped = 208;
inline constexpr Result illegal_address = 700;

struct Allocation {
    enum class Kind : std::uint8_t { plain, pooled, managed, mapped, pinned };

    Kind kind = Kind::plain;
    std::size_t size = 0;
    std::byte* contents = nullptr;
    Context context = nullptr;
    std::uint64_t id = 0;
    int file = -1;
    int exporter = 0;    // the process whose memory a mapping is of
    Address origin = 0;  // in that process
    unsigned openings = 1;
};

struct StandinEvent {
    Context context = nullptr;
    std::shared_ptr<OpaqueStream> stream = {};  // where it was last recorded
    std::uint64_t position = 0;
};

// NOLINTNEXTLINE(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp): runs are meant to repeat
struct World {
    std::mutex mutex;
    State state;
    bool is_initialized = false;
    std::array<OpaqueContext, 2> contexts{{{0, 1}, {1, 2}}};
    std::uint64_t last_id = 2;
    std::map<Address, Allocation> allocations;
    std::map<Stream, std::shared_ptr<OpaqueStream>> streams;
    std::map<Event, std::unique_ptr<StandinEvent>> events;
    std::size_t copies_in_flight = 0;
    std::minstd_rand random;
};

World& world();

void require(bool holds, const char* rule);
/// The calling thread's, which it must have.
Context current_context();
bool has_current_context();

/// Null for pageable memory. The range must not reach beyond its allocation.
std::pair<const Address, Allocation>* allocation_at(Address address, std::size_t size = 1);
/// Where the stand-in itself reads and writes that memory.
std::byte* contents_at(Address address, std::size_t size);
void free_all_in(Context context);
void finish_all_in(Context context);

}  // namespace test::cuda
