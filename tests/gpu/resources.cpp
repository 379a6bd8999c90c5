// What device memory costs, which path it takes, and what happens when it goes away.

#include "gpu/support.hpp"
#include "transport/memory_monitor.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#define NEED_STANDIN() \
    if (!is_standin()) SKIP_TEST("it needs the stand-in for the driver")

namespace test::gpu {
namespace {

constexpr std::size_t large = 4'000'000;

std::string protocol_of_large_sends(const Member& me) {
    std::string found;
    for (const weft::ProtocolRange& range : me.runtime.provider().protocols) {
        if (range.path == me.worker.provider_to(me.next) && range.operation == "GPU tagged") found = range.protocol;
    }
    return found;
}

/// How many registrations the stand-in for the provider has made, if it is in use.
std::size_t device_registrations() {
    void* const provider = dlopen("libstandin-fi.so", RTLD_LAZY | RTLD_NOLOAD);
    void* const count = provider != nullptr ? dlsym(provider, "standin_device_registrations") : nullptr;
    return count != nullptr ? reinterpret_cast<std::size_t (*)()>(count)() : 0;
}

}  // namespace

TEST_CASE("a driver that the program loads after weft has started is found", "[.late]") {
    run_job({.ranks = 1}, [](Member& me) {
        std::vector<std::byte> on_host(large);
        exchange(me, pattern(large, 1), on_host);
        EXPECT(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) == nullptr);
        const Memory from(&Gpu::get(), pattern(8, 2));
        exchange(me, from.bytes(), on_host);
        EXPECT(matches(weft::Bytes(on_host).first(8), 2));
        me.runtime.close();
    });
}

TEST_CASE("large data takes the path that the table of protocols names, and a buffer is registered once") {
    const std::size_t registered_before = device_registrations();
    run_job({}, [](Member& me) {
        me.start();
        const Memory from(&Gpu::get(me.rank), pattern(large, me.rank));
        const Memory into(from.gpu(), large);
        for (int round = 0; round < 5; ++round) exchange(me, from.bytes(), into.bytes());
        me.runtime.close();
        EXPECT(matches(into.read(), me.next.value()));

        const std::string protocol = protocol_of_large_sends(me);
        const weft::Statistics counts = me.worker.statistics();
        const bool has_hmem = contains(protocol, "FI_HMEM");
        if (me.worker.provider_to(me.next) == "local") EXPECT_CONTAINS(protocol, "CUDA IPC");
        if (is_standin() && target().has_ring())
            EXPECT(has_hmem == (target().provider == "efa" || target().provider == "cxi"));
        EXPECT((counts.reads != 0) == has_hmem);
        EXPECT((counts.frames_sent > 100) == contains(protocol, "through pinned buffers"));
    });
    CHECK(device_registrations() - registered_before <= 4);
}

TEST_CASE("a buffer that is freed and allocated again sends its new data") {
    run_job({}, [](Member& me) {
        me.start();
        const Memory into(&Gpu::get(me.rank), 300'000);
        for (std::uint64_t round = 0; round < 20; ++round) {
            exchange(me, Memory(into.gpu(), pattern(300'000, round)).bytes(), into.bytes());
            EXPECT(matches(into.read(), round));
        }
        me.runtime.close();
    });
}

TEST_CASE("the pipeline overlaps its copies, stays within the memory budget, and gives everything back") {
    NEED_STANDIN();
    Gpu::get(0);
    Gpu::get(1);
    const cuda::State before = standin_state([](cuda::State& state) { state.most_copies_in_flight = 0; });
    run_job({.settings = {.rma = false}}, [&](Member& me) {
        me.start();
        const Memory memory(me.rank == 0 ? &Gpu::get() : nullptr, pattern(large, me.rank));
        for (const std::uint32_t sender : {1U, 0U}) {
            if (me.rank == sender) me.worker.send(me.next, weft::Tag{}, memory.bytes());
            if (me.rank != sender) me.worker.receive(any_source, memory.bytes());
        }
        me.runtime.close();
        const cuda::State after = standin_state();
        EXPECT(matches(memory.read(), 1) && after.pageable_bytes == before.pageable_bytes);
        EXPECT(after.most_copies_in_flight > 1 && after.pinned_bytes != 0 &&
               after.pinned_bytes <= std::size_t{1} << 20U);
        EXPECT(me.worker.statistics().buffer_bytes <= std::size_t{12} << 20U);
        me.meet();
    });
    CHECK(standin_state().objects == before.objects);
}

TEST_CASE("a large send with a layout is not packed while it has no room") {
    NEED_STANDIN();
    run_job({.ranks = 1}, [](Member& me) {
        const Memory from(&Gpu::get(), 200'000);
        const weft::Layout layout{1000, {100, 2000}};
        const auto try_send = [&] {
            return me.worker.try_send(me.next, weft::Tag{}, from.bytes(), {.layout = &layout});
        };
        std::size_t sent = 0;
        while (try_send().accepted()) ++sent;
        const std::size_t packed = standin_state().pageable_bytes;
        EXPECT(try_send().retry() && standin_state().pageable_bytes == packed);
        std::vector<std::byte> into(100'000);
        for (; sent != 0; --sent) me.worker.receive(any_source, into);
        me.runtime.close();
    });
}

TEST_CASE("all ranks exchange at once within the least memory, and one that has stopped holds up no other") {
    weft::Settings settings = minimal_settings();
    settings.rma = false;
    run_job({.ranks = 5, .settings = settings}, [](Member& me) {
        constexpr std::size_t size = 70'000;
        me.start();
        const Memory from(&Gpu::get(me.rank), pattern(size, me.rank));
        std::deque<Memory> into;
        std::array<weft::Counter, 2> ended;
        for (std::uint32_t rank = 0; rank < me.size; ++rank) {
            weft::Counter& counter = ended.at(rank == 0 ? 0 : 1);
            me.worker.post_receive({weft::Rank(rank)}, into.emplace_back(from.gpu(), size).bytes(),
                                   {.completion = counter});
            me.worker.send(weft::Rank(rank), weft::Tag{}, from.bytes(), {.completion = counter});
        }
        me.worker.barrier();
        if (me.rank == 0) me.go_silent();
        if (me.rank != 0) me.until([&] { return ended[1].successes() == 8; });
        me.meet_while_progressing(me.rank != 0);
        me.start();
        me.until([&] { return ended[0].successes() == 2 && ended[1].successes() == 8; });
        me.runtime.close();
        for (std::uint32_t rank = 0; rank < me.size; ++rank) EXPECT(matches(into[rank].read(), rank));
    });
}

TEST_CASE("a GPU's buffer can be freed as soon as its operation has timed out, at any moment") {
    const std::uint32_t hasty = GENERATE(0U, 1U);
    run_job({}, [&](Member& me) {
        me.start();
        for (std::uint64_t round = 0; round < 12; ++round) {
            std::optional memory = Memory(&Gpu::get(me.rank), pattern(large / 2, me.rank == 0 ? round : 99));
            const weft::Timeout timeout = me.rank == hasty ? weft::Timeout(10us * (1U << round)) : weft::forever;
            weft::Request ended;
            const auto free_once_ended = [&] {
                me.until([&] { return !ended.status().pending(); });
                EXPECT(ended.status().failed() || matches(memory->read(), round));
                memory.reset();
            };
            me.worker.barrier();
            if (me.rank == 0) {
                me.worker.send(me.next, weft::Tag{round}, memory->bytes(), {.completion = ended, .timeout = timeout});
            } else {
                me.worker.post_receive({.tag = {round}}, memory->bytes(), {.completion = ended, .timeout = timeout});
            }
            if (me.rank == hasty) free_once_ended();
            me.worker.barrier();
            me.worker.cancel(ended);
            if (me.rank != hasty) free_once_ended();
        }
        me.runtime.close();
    });
}

TEST_CASE("once a GPU has failed, its operations fail at both ends and say why") {
    NEED_STANDIN();
    const std::uint32_t on_gpu = GENERATE(0U, 1U);
    run_job({.settings = {.rma = false}}, [&](Member& me) {
        me.start();
        const Memory memory(me.rank == on_gpu ? &Gpu::get() : nullptr, large);
        const auto set_faulted = [&](bool has_faulted) {
            me.worker.barrier();
            standin_state([=](cuda::State& state) { state.has_faulted = has_faulted; });
            me.worker.barrier();
        };
        set_faulted(true);
        const std::string cause = me.rank == on_gpu ? "failed on the GPU: CUDA_ERROR_ILLEGAL_ADDRESS" : "rank ";
        if (me.rank == 0) EXPECT_ERROR(me.worker.send(me.next, weft::Tag{}, memory.bytes()), cause);
        if (me.rank == 1) EXPECT_ERROR(me.worker.receive(any_source, memory.bytes()), cause);
        if (me.rank == on_gpu) EXPECT_ERROR(me.worker.send(me.next, weft::Tag{}, memory.bytes().first(8)), cause);
        const std::span values(reinterpret_cast<std::uint64_t*>(memory.bytes().data()), 4);
        EXPECT_ERROR(me.worker.allreduce(weft::Reduce::sum, values, values), "CUDA_ERROR_ILLEGAL_ADDRESS");
        set_faulted(false);
        me.runtime.close();
    });
}

TEST_CASE("the owner of a region hears that its GPU has failed, and so does the peer that used it") {
    NEED_STANDIN();
    const std::size_t size = GENERATE(std::size_t{8}, large);
    const bool puts = GENERATE(false, true);
    run_job({.settings = {.rma = false}}, [&](Member& me) {
        std::string heard;
        me.worker.on_error(
            [&](const std::exception_ptr& error) { heard = error_of([&] { std::rethrow_exception(error); }); });
        me.start();
        const Memory memory(me.rank == 0 ? &Gpu::get() : nullptr, size);
        const weft::Region region = me.worker.register_memory(memory.bytes());
        const weft::Descriptor next = me.worker.allgather(region.descriptor())[me.next.value()];
        if (me.rank == 1) {
            standin_state([](cuda::State& state) { state.has_faulted = true; });
            weft::Request ended;
            if (puts) me.worker.put(next, 0, memory.bytes(), {.remote_completion = ended});
            if (!puts) me.worker.get(next, 0, memory.bytes(), {.completion = ended});
            EXPECT(me.worker.wait(ended, patience).code() == weft::Code::bad_region);
        } else {
            me.until([&] { return contains(heard, "CUDA_ERROR_ILLEGAL_ADDRESS"); });
        }
        me.runtime.close();
        standin_state([](cuda::State& state) { state.has_faulted = false; });
    });
}

// programs.cpp runs this as a job, since only another process's memory is mapped.
TEST_CASE("a rank that has reset its GPU maps its peer's memory anew", "[.job]") {
    weft::Runtime runtime;
    const Memory from(runtime.rank() == weft::Rank(0) ? &Gpu::get() : nullptr, pattern(large, 1));
    for (int round = 0; round < 2; ++round) {
        if (from.gpu() != nullptr) {
            runtime.worker().send(weft::Rank(1), weft::Tag{}, from.bytes());
            continue;
        }
        Gpu::get().call("cuDevicePrimaryCtxReset_v2", 0);
        const Memory into(&Gpu::get(), large);
        runtime.worker().receive(any_source, into.bytes());
        CHECK(matches(into.read(), 1));
    }
    runtime.close();
}

TEST_CASE("a mapping stays while a kernel waits for a message, and goes once its memory is freed", "[.mapping]") {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    const bool is_sender = runtime.rank() == weft::Rank(0);
    const Gpu& gpu = Gpu::get();
    const Memory spare(&gpu, 16);
    std::optional memory = Memory(&gpu, large);
    if (is_sender) worker.send(weft::Rank(1), weft::Tag{}, memory->bytes());
    if (!is_sender) worker.receive(any_source, memory->bytes());
    {
        const LongKernel kernel(gpu, worker, spare.bytes().first(8), spare.bytes().last(8));
        CHECK(!worker.wait_until([] { return false; }, 6s));  // longer than any cache keeps an idle entry
        worker.barrier();
    }
    const auto in_use = [&] {
        std::size_t free = 0;
        std::size_t total = 0;
        if (is_standin()) return standin_state().objects;
        gpu.call("cuMemGetInfo_v2", &free, &total);
        return total - free;
    };
    worker.barrier();
    const std::size_t before = in_use();
    worker.barrier();
    if (is_sender) memory.reset();
    if (!is_sender) CHECK(worker.wait_until([&] { return in_use() < before; }, patience));
    runtime.close();
}

TEST_CASE("the mappings of a rank that has died go when the group is shrunk", "[.shrink]") {
    NEED_STANDIN();
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    const Memory memory(&Gpu::get(), large);
    if (runtime.rank() == weft::Rank(0)) {
        worker.send(weft::Rank(1), weft::Tag{}, memory.bytes());
        std::_Exit(0);
    }
    worker.on_error([](const std::exception_ptr& /*error*/) {});
    worker.receive(any_source, memory.bytes());
    REQUIRE(worker.wait_until([&] { return worker.status(weft::Rank(0)).failed(); }, patience));
    const std::size_t before = standin_state().objects;
    const std::unique_ptr<weft::Group> rest = worker.shrink();
    CHECK(standin_state().objects == before - 1);
    runtime.close();
}

TEST_CASE("small messages to a GPU that another process uses soon cease to wait for its time slices") {
    NEED_STANDIN();
    run_job({.ranks = 1}, [](Member& me) {
        const Memory into(&Gpu::get(), 65'537);
        const std::size_t before =
            standin_state([](cuda::State& state) { state.is_shared = true; }).time_slices_awaited;
        for (const std::size_t size : {8U, 8U, 8U, 8U, 2U, 3U, 8U, 301U, 5000U, 65'535U, 65'536U}) {
            into.write(0, std::vector<std::byte>(size + 1));
            exchange(me, pattern(size, size), into.bytes());
            const std::vector<std::byte> found = into.read();
            EXPECT(matches(weft::Bytes(found).first(size), size) && found[size] == std::byte{});
        }
        EXPECT_EQ(standin_state([](cuda::State& state) { state.is_shared = false; }).time_slices_awaited - before, 4);
        me.runtime.close();
    });
}

TEST_CASE("the program may reset its GPU while weft lives") {
    NEED_STANDIN();
    run_job({.ranks = 1, .settings = {.rma = false}}, [](Member& me) {
        for (std::uint64_t round = 0; round < 2; ++round) {
            {
                const Memory into(&Gpu::get(), large);
                exchange(me, Memory(into.gpu(), pattern(large, round)).bytes(), into.bytes());
                EXPECT(matches(into.read(), round));
            }
            Gpu::get().call("cuDevicePrimaryCtxReset_v2", 0);
        }
        me.runtime.close();
    });
}

TEST_CASE("the program may release its context before weft closes") {
    NEED_STANDIN();
    const Gpu& gpu = Gpu::get();
    run_job({.ranks = 1}, [&](Member& me) {
        std::array<std::byte, 8> on_host{};
        exchange(me, Memory(&gpu, pattern(8, 1)).bytes(), on_host);
        gpu.call("cuDevicePrimaryCtxRelease_v2", 0);
        me.runtime.close();
        EXPECT(matches(on_host, 1));
    });
    void* context = nullptr;
    gpu.call("cuDevicePrimaryCtxRetain", &context, 0);
}

TEST_CASE("small sends from the host do not ask the driver each time, and an address that becomes a GPU's is noticed") {
    NEED_STANDIN();
    if (!weft::detail::MemoryMonitor::get()) SKIP_TEST("the kernel refuses userfaultfd");
    run_job({.ranks = 1, .mode = Mode::helper}, [](Member& me) {
        constexpr std::size_t size = std::size_t{1} << 20U;
        const Gpu& gpu = Gpu::get();
        const auto queries_for = [&](std::span<std::byte> buffer, weft::MemoryType said = {}) {
            const std::size_t before = standin_state().pointer_queries;
            for (int round = 0; round < 5000; ++round) {
                me.worker.send(me.next, weft::Tag{}, buffer.first(8), {.memory = said});
                me.worker.receive(any_source, buffer.first(8), {.memory = said});
            }
            return standin_state().pointer_queries - before;
        };
        std::array<std::byte, 8> on_stack{};
        static std::array<std::byte, 8> in_executable{};
        EXPECT_EQ(queries_for(in_executable), 0);
        EXPECT(queries_for(on_stack) <= (WEFT_SANITIZED ? 300 : 0));

        // The stand-in allocates where it has freed last, so this leaves a hole that both will use.
        void* const hole = Memory(&gpu, size).bytes().data();
        void* const mapped = mmap(hole, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        EXPECT_EQ(queries_for({static_cast<std::byte*>(mapped), size}, weft::MemoryType::host), 0);
        EXPECT(queries_for({static_cast<std::byte*>(mapped), size}) <= 300);
        munmap(mapped, size);
        std::byte* reused = nullptr;
        gpu.call("cuMemAlloc_v2", &reused, size);
        EXPECT(reused == mapped);
        gpu.call("cuMemcpy", reused, pattern(8, 1).data(), std::size_t{8});
        exchange(me, {reused, 8}, on_stack);
        EXPECT(matches(on_stack, 1));
        gpu.call("cuMemFree_v2", reused);
        me.runtime.close();
    });
}

}  // namespace test::gpu
