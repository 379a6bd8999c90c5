// providers/ofi on the stand-in as efa, in what the conformance suite does not reach.

#include "ofi/backend.hpp"
#include "ofi/diagnosis.hpp"
#include "provider/standin.hpp"
#include "support/job.hpp"
#include "support/sink.hpp"

#include <rdma/fi_errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <vector>

using namespace weft::detail;
using test::Member;
using test::provider::Trial;

namespace {

/// A transport that is a job of its own.
struct End {
    End() {
        const auto backend = ofi::make_backend({"efa"}, "0");
        transport = backend->open(backend->candidates(1, true).front(),
                                  {.frame_limit = frame.size(), .buffer_count = 2, .buffer_size = 65536, .peers = 1});
        transport->set_peers(std::array{transport->address()});
        registration = transport->register_memory(frame, Access::local);
    }
    ~End() { transport->shut_down(); }
    End(const End&) = delete;
    End& operator=(const End&) = delete;

    void meet(const End& other) const { transport->add_peer(1, other.transport->address(), {}, {}); }
    weft::Status send(PeerIndex peer) { return transport->send(peer, {frame, registration.get(), 0}, sink); }

    void poll() {
        for (int turn = 0; turn < 10; ++turn) transport->poll(sink);
    }

    std::vector<std::byte> frame = std::vector<std::byte>(16384);
    test::Sink sink;
    std::unique_ptr<Transport> transport;
    std::unique_ptr<Registration> registration;
};

void fork_and_wait() {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    int status = -1;
    REQUIRE((waitpid(child, &status, 0) == child && status == 0));
}

}  // namespace

TEST_CASE("efa is chosen when nothing is named, with its own fabric and no wait descriptor", "[efa]") {
    weft::Runtime runtime({.job = weft::Job()});
    const weft::ProviderInfo& info = runtime.provider();
    CHECK((info.provider == "efa" && info.fabric == "efa" && info.domain == test::provider::domain_name));
    CHECK((info.multi_receive && info.cq_data && info.rma && !info.wait_descriptor));
    runtime.close();
}

TEST_CASE("frames take the place of reads that efa would only emulate, and no connection gets its RMA", "[efa]") {
    CHECK(!End().transport->deregistering_stops_rma());
    const Trial trial({.device_reads = false});
    const bool can_be_asked = test::provider::since(1, 18);
    CHECK(End().transport->info().rma == !can_be_asked);
}

TEST_CASE("errors on efa's event queue reach a program that waits, with the provider's words", "[efa]") {
    test::run_job({.ranks = 1}, [](Member& member) {
        std::vector<std::string> errors;
        member.worker.on_error([&](const std::exception_ptr& error) {
            errors.push_back(test::error_of([&] { std::rethrow_exception(error); }));
        });
        test::provider::raise_event(FI_EIO, 4107);
        test::provider::raise_event(FI_ENOMEM, 4108);
        member.until([&] { return errors.size() == 2; });
        EXPECT_CONTAINS(errors[0], "(provider error 4107: words that only the completion queue has)");
        EXPECT_CONTAINS(errors[1], "The limit on locked memory (ulimit -l) is ");
        member.runtime.close();
    });
}

TEST_CASE("a send to an efa endpoint that is gone ends once, with the provider's words and the likely cause", "[efa]") {
    End end;
    end.meet(End());
    REQUIRE(end.send(1).pending());
    end.poll();
    REQUIRE(end.sink.ends.size() == 1);
    CHECK_CONTAINS(end.sink.ends[0].message(), "a send failed on efa");
    CHECK_CONTAINS(end.sink.ends[0].message(), "Unresponsive receiver\\");
    CHECK_CONTAINS(end.sink.ends[0].message(), "security group");
}

TEST_CASE("a runtime on efa can be destroyed while its sends wait for a peer that has stopped polling", "[efa]") {
    Trial trial({.receive_queue = 2});
    std::promise<void> gone;
    const auto body = [&](Member& member) {
        if (member.rank == 1) {
            EXPECT(gone.get_future().wait_for(test::patience) == std::future_status::ready);
            return;
        }
        gone.set_value_at_thread_exit();  // which is after the runtime has been destroyed
        for (int count = 0; count < 8; ++count) member.worker.send(member.next, weft::Message<int>{1}, count);
        member.worker.push();
        EXPECT(member.worker.statistics().frames_sent > 2);
    };
    test::run_job({.settings = {.aggregate = false}, .mode = test::Mode::manual}, body);
    CHECK(trial.take_broken().empty());
}

TEST_CASE("two efa endpoints connect again after only one of them has let go of the other", "[efa]") {
    End client;
    End server;
    client.meet(server);
    server.meet(client);
    for (std::size_t round = 1; round <= 2; ++round) {
        REQUIRE(client.send(1).pending());
        server.poll();
        client.poll();
        CHECK(server.sink.frames.size() == round);
        client.transport->remove_peer(1);
        client.meet(server);
    }
}

TEST_CASE("the addresses of efa clients that come and go do not pile up", "[efa]") {
    const End server;
    for (int count = 0; count < 300; ++count) {
        server.meet(End());
        server.transport->remove_peer(1);
    }
    CHECK(test::provider::addresses_held() == 2);
}

TEST_CASE("efa's addresses are removed in an order that it survives when clients share a queue number", "[efa]") {
    test::provider::Trial trial;
    {
        const End server;
        for (PeerIndex slot = 1; slot <= 8; ++slot)
            server.transport->add_peer(slot, End().transport->address(), {}, {});
        for (const PeerIndex slot : {1U, 2U, 7U, 8U}) server.transport->remove_peer(slot);
        server.meet(End());
        CHECK(test::provider::addresses_held() == 8);
    }
    CHECK(trial.take_broken().empty());
}

TEST_CASE("a worker of the job stays reachable on efa when a connection to it ends", "[efa]") {
    End end;
    end.meet(end);
    end.transport->remove_peer(1);
    REQUIRE(end.send(0).pending());
    end.poll();
    CHECK(end.sink.frames.size() == 1);
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread
TEST_CASE("the user is warned of fork on efa exactly where it would abort", "[efa]") {
    const bool kernel_protects = GENERATE(false, true);
    const bool variable_set = GENERATE(false, true);
    Trial trial({.kernel_protects_fork = kernel_protects});
    for (const char* name : {"FI_EFA_FORK_SAFE", "RDMAV_FORK_SAFE", "IBV_FORK_SAFE"}) unsetenv(name);
    if (variable_set) setenv("FI_EFA_FORK_SAFE", "1", 1);
    const End end;
    const std::string warnings = join(ofi::cautions("efa", 1), "");
    fork_and_wait();
    const bool fatal = !kernel_protects && !variable_set;
    CHECK(test::contains(trial.take_broken(), "fork needs") == fatal);
    CHECK(test::contains(warnings, "set FI_EFA_FORK_SAFE=1") == fatal);
    CHECK((std::getenv("FI_EFA_FORK_SAFE") != nullptr) == variable_set);
    unsetenv("FI_EFA_FORK_SAFE");
}

TEST_CASE("FI_UNIVERSE_SIZE is named when rxm's queues are too large for the device or too small for the job",
          "[efa]") {
    setenv("FI_UNIVERSE_SIZE", "200", 1);
    CHECK_CONTAINS(ofi::remedy_for("verbs;ofi_rxm", "fi_enable", -FI_EINVAL, 6),
                   "200 peers, which may be more than the device allows. Set FI_UNIVERSE_SIZE to the number of "
                   "workers and clients, here at least 6.");
    CHECK(ofi::remedy_for("tcp;ofi_rxm", "fi_enable", -FI_EINVAL, 6).empty());
    CHECK(ofi::cautions("verbs;ofi_rxm", 200).empty());
    CHECK_CONTAINS(join(ofi::cautions("verbs;ofi_rxm", 201), ""), "Raise FI_UNIVERSE_SIZE");
    unsetenv("FI_UNIVERSE_SIZE");
}
// NOLINTEND(concurrency-mt-unsafe)

TEST_CASE("start-up on efa names the size and the limit when its buffers cannot be registered", "[efa]") {
    Trial trial({.largest_registration = 65536});
    const std::string error = test::startup_errors({.ranks = 1}).front();
    CHECK_CONTAINS(error, "MiB with efa");
    CHECK_CONTAINS(error, "The limit on locked memory (ulimit -l) is ");
    CHECK(trial.take_broken().empty());
}

TEST_CASE("the reason that an RDMA provider is absent names each port and what it lacks", "[efa]") {
    namespace fs = std::filesystem;
    std::string devices = fs::temp_directory_path() / "weft-devices-XXXXXX";
    REQUIRE(mkdtemp(devices.data()) != nullptr);
    CHECK_CONTAINS(ofi::why_absent("verbs;ofi_rxm", devices), "this host has no RDMA device");
    CHECK_CONTAINS(ofi::why_absent("efa", devices), "this host has no EFA device");

    const auto add_port = [&](const char* device, const char* number, const char* state, const char* interface) {
        const fs::path port = fs::path(devices) / device / "ports" / number;
        fs::create_directories(port / "gid_attrs/ndevs");
        std::ofstream(port / "state") << state << '\n';
        std::ofstream(port / "gid_attrs/ndevs/0") << interface << '\n';
    };
    add_port("mlx5_0", "1", "1: DOWN", "");
    add_port("mlx5_0", "2", "2: INIT", "");
    add_port("rxe0", "1", "4: ACTIVE", "no-such-one");
    add_port("rxe1", "1", "4: ACTIVE", "lo");
    add_port("rdmap0s6", "1", "4: ACTIVE", "");
    fs::create_directories(devices + "/rdmap0s6/device");
    fs::create_symlink("../drivers/efa", devices + "/rdmap0s6/device/driver");

    CHECK_CONTAINS(ofi::why_absent("verbs;ofi_rxm", devices),
                   "port 1 of mlx5_0 is down; port 2 of mlx5_0 waits for a subnet manager; port 1 of rxe0 has no IP "
                   "address, which libfabric needs to connect; port 1 of rxe1 is active, but");
    CHECK_CONTAINS(ofi::why_absent("efa", devices), "rdmap0s6 is an EFA device, but");
    fs::remove_all(devices);
}
