// The direct backend between two Soft-RoCE devices that are not alike.

#include "guest/guest.hpp"
#include "support/steps.hpp"
#include "support/streams.hpp"

namespace {

using test::Member;

/// The devices rxe1 and rxe2, on the two ends of a cable. Their MTUs are 1024 and 4096, and the cable drops a packet
/// that is too long for either. GID 1 is IPv4 on rxe1 and IPv6 on rxe2, and GID 2 is the other way round.
class UnlikePorts {
public:
    UnlikePorts() {
        const test::Outcome outcome = test::in_guest(R"sh(set -e
            ip link add end1 mtu 1500 type veth peer name end2 mtu 9000
            for n in 1 2; do
                # Each end hears from an address of its own host.
                echo 1 >/proc/sys/net/ipv4/conf/end$n/accept_local
                echo 0 >/proc/sys/net/ipv6/conf/end$n/accept_dad
                ip link set end$n up
            done
            for n in 1 2; do rdma link add rxe$n type rxe netdev end$n; done
            add() {
                ip address add $2 dev end$1
                eventually "grep -q $4 /sys/class/infiniband/rxe$1/ports/1/gids/$3"
            }
            add 1 198.51.100.1/24 1 :ffff:c633:6401
            add 1 2001:db8::1/64 2 ^2001
            add 2 2001:db8::2/64 1 ^2001
            add 2 198.51.100.2/24 2 :ffff:c633:6402)sh");
        CAPTURE(outcome.errors);
        REQUIRE(outcome.status == 0);
    }
    // NOLINTNEXTLINE(bugprone-exception-escape): the later tests could not run anyway
    ~UnlikePorts() { test::in_guest("rdma link delete rxe1; rdma link delete rxe2; ip link delete end1"); }
    UnlikePorts(const UnlikePorts&) = delete;
    UnlikePorts& operator=(const UnlikePorts&) = delete;
};

std::string device_of(std::uint32_t rank) {
    return "rxe" + std::to_string(rank + 1);
}

}  // namespace

TEST_CASE("ports with other MTUs and other orders of GIDs agree, and 8 KiB and more arrive each way", "[direct]") {
    const UnlikePorts ports;
    const std::uint32_t first = GENERATE(0U, 1U);
    const auto choose = [&](std::uint32_t rank, weft::Options& options) {
        options.settings.verbs_device = device_of(rank ^ first);
    };
    test::run_job({.adjust = choose}, [&](Member& me) {
        EXPECT_CONTAINS(me.runtime.provider().domain, device_of(me.rank ^ first));
        test::Streams streams(me, test::cycle({8 * test::kibibyte, 0, 100 * test::kibibyte}));
        me.start();
        streams.send(me.next, 6);
        streams.await(6);
        me.runtime.close();
        EXPECT(me.worker.statistics().reads != 0);
    });
}

TEST_CASE("GIDs that were named and cannot reach each other are an error that gives both", "[direct]") {
    const UnlikePorts ports;
    const std::string errors = test::in_guest_failure(
        R"(WEFT_VERBS_GID_INDEX=1 weft-run -n 2 sh -c 'WEFT_VERBS_DEVICE=rxe$((WEFT_RANK + 1)) exec hello')");
    CHECK_CONTAINS(errors, "198.51.100.1");
    CHECK_CONTAINS(errors, "2001:db8::2");
}
