#include "support/catch.hpp"
#include "support/shell.hpp"

#include <string>

namespace {

using test::Outcome;

/// Starts `visitor serve ARGUMENTS`, runs the clients with its address in $at, and gives the server's output.
std::string with_server(const std::string& arguments, const std::string& clients) {
    return "set -e; visitor serve localhost:0 " + arguments + R"( >served &
server=$!
trap 'kill $server 2>/dev/null || true' EXIT
eventually 'grep -qs port served'
at=localhost:$(tr -dc 0-9 <served)
)" + clients +
           "\nwait $server; cat served";
}

bool has_namespaces() {
    return test::shell("isolated with-hosts true").status == 0;
}

/// Runs a script beside the hosts ash, birch and cedar. ash alone has 198.18.1.1, and all are on 198.18.0.0/24.
Outcome on_hosts(const std::string& script) {
    return test::shell("cat >inner <<'END'\n" + script + "\nEND\nisolated with-hosts bash -e inner");
}

}  // namespace

TEST_CASE("after 1,000 short-lived clients a server's memory and descriptors are where they were", "[long]") {
    if (test::sanitized()) SKIP_TEST("a sanitizer has memory of its own");
    // Only the clients have a smaller pool, since rxm would fill 70 MiB for each.
    const std::string clients =
        "export FI_OFI_RXM_MSG_RX_SIZE=16; visitor visit $at 500 & visitor visit $at 500; wait $!";
    const auto lines = test::shell_ok(with_server("1000", clients)).json();
    REQUIRE(lines.size() == 4);
    const nlohmann::json& warm = lines[1];
    const nlohmann::json& last = lines[2];
    CAPTURE(warm, last);
    CHECK(lines[3]["left"] == 1000);
    CHECK(last["descriptors"] <= warm["descriptors"].get<int>() + 2);  // the last two clients' may not have closed yet
    // libfabric's native tcp never drops the reference to a peer that it takes as it accepts a connection.
    const std::size_t kept_by_provider = last["provider"] == "tcp" ? 1000 * 320 : 0;
    CHECK(last["heap"] <= warm["heap"].get<std::size_t>() + kept_by_provider + 32768);
    CHECK(last["bytes"] <= warm["bytes"].get<std::size_t>() + kept_by_provider + 262144);
}

TEST_CASE("with no key a server admits its own user, by a key file that only that user can read") {
    if (WEFT_OPENSSL == 0) SKIP_TEST("this build has no OpenSSL");
    const Outcome outcome = test::shell("unset XDG_CONFIG_HOME; export HOME=$PWD/home\n" + with_server("2", R"(
HOME=$PWD/stranger visitor visit $at 1 && exit 1
WEFT_AUTHENTICATION=off visitor visit $at 1 && exit 1
visitor visit $at 1
stat -c %a home/.config/weft/key >&2
chmod 640 home/.config/weft/key
visitor visit $at 1 && exit 1
cp -p home/.config/weft/key stranger/.config/weft/key
chmod 600 stranger/.config/weft/key
HOME=$PWD/stranger visitor visit $at 1)"));
    CAPTURE(outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(outcome.json().back()["joined"] == 2);
    CHECK_CONTAINS(outcome.errors, "/stranger/.config/weft/key. Copy that file");
    CHECK_CONTAINS(outcome.errors, "/home/.config/weft/key. Copy that file");
    CHECK_CONTAINS(outcome.errors, "the client has WEFT_AUTHENTICATION off\n600\n");
    CHECK_CONTAINS(outcome.errors, "give it mode 0600");
}

TEST_CASE("processes that make the key file at the same time agree on the key") {
    if (WEFT_OPENSSL == 0) SKIP_TEST("this build has no OpenSSL");
    const Outcome outcome = test::shell_ok(R"(
export XDG_CONFIG_HOME=$PWD
isolated bash -ec 'for _ in 1 2 3 4; do visitor visit localhost:9228 1 & done; visitor serve localhost:9228 4; wait' | tail -1
ls weft)");
    CHECK(outcome.output == R"({"joined": 4, "left": 4, "failed": 0})"
                            "\nkey\n");
}

TEST_CASE("clients that flood a slow handler are slowed, and the server does not grow") {
    if (test::sanitized()) SKIP_TEST("a sanitizer has memory of its own");
    const auto lines =
        test::shell_ok(
            with_server("4", "for _ in 1 2 3 4; do visitor flood $at 100000 & floods+=($!); done; wait ${floods[@]}"))
            .json();
    REQUIRE(lines.size() == 7);
    for (std::size_t client = 0; client < 4; ++client) CHECK(lines[client]["credit_waits"] > 0);
    CAPTURE(lines[5]);
    CHECK(lines[5]["flooded"] == 400'000);
    // 400 MB have come. The provider's pools grow by up to 17 MiB at the first traffic.
    CHECK(lines[5]["growth"] < 24 << 20);
}

TEST_CASE("the 257th peer of a server on shm is refused by name, and the others are served", "[long]") {
    if (test::sanitized()) SKIP_TEST("so many endpoints take too much memory under a sanitizer");
    const Outcome outcome =
        test::shell("export FI_PROVIDER=shm WEFT_MEMORY=256k\n" + with_server("255", "visitor crowd $at 256"));
    CAPTURE(outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(outcome.json().at(0)["served"] == 255);
    CHECK_CONTAINS(outcome.json().at(0)["refusal"].get<std::string>(), "shm allows only 256 peers");
}

TEST_CASE("clients that are killed in the middle of a flood are reported, and the server serves the next") {
    const Outcome outcome = test::shell(with_server("9", R"(
for messages in 0 1 5 20 50 100 200 400; do visitor crash $at $messages || true; done 2>/dev/null
visitor visit $at 1)"));
    CAPTURE(outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(outcome.json().back() == nlohmann::json{{"joined", 9}, {"left", 1}, {"failed", 8}});
}

TEST_CASE("a server with no descriptors to spare for silent connections still admits a client") {
    if (test::sanitized()) SKIP_TEST("a sanitizer needs descriptors of its own");
    const Outcome outcome = test::shell(with_server("1", R"(
prlimit --pid $server --nofile=64
for _ in $(seq 100); do exec {silent}<>/dev/tcp/127.0.0.1/${at#*:}; done
visitor visit $at 1)"));
    CAPTURE(outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(outcome.json().back()["left"] == 1);
}

TEST_CASE("a server on every interface takes clients by name, IPv4 and IPv6, on each of its networks", "[hosts]") {
    if (!has_namespaces()) SKIP_TEST("network namespaces cannot be made here");
    if (test::shell("isolated ip -6 address show lo").output.empty()) SKIP_TEST("there is no IPv6 here");
    const Outcome outcome = on_hosts(R"(
ip -n ash link add name back type veth peer name back netns cedar
ip -n ash address add 198.18.3.1/24 dev back
ip -n cedar address add 198.18.3.3/24 dev back
ip -n ash address add fd00::1/64 dev cluster nodad
ip -n birch address add fd00::2/64 dev cluster nodad
for host in ash cedar; do ip -n $host link set back up; done
on-host ash visitor serve :9228 6 2 &
on-host birch visitor visit ash:9228 1 remote
on-host birch visitor visit "'[fd00::1]:9228'" 1 remote
on-host cedar visitor visit 198.18.3.1:9228 1 remote
on-host ash visitor visit localhost:9228 1
on-host ash visitor visit "'[::1]:9228'" 1
! on-host birch visitor visit ash:9228 1 || exit
on-host ash visitor visit ash:9228 1
wait $!)");
    CAPTURE(outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(outcome.json().back()["left"] == 6);
    CHECK_CONTAINS(outcome.errors, "must set Connections::remote");
}

TEST_CASE("with a key, a server on one address of another host gives no warning", "[hosts]") {
    if (!has_namespaces()) SKIP_TEST("network namespaces cannot be made here");
    if (WEFT_OPENSSL == 0) SKIP_TEST("this build has no OpenSSL");
    const Outcome outcome = on_hosts(R"(
export WEFT_KEY='open sesame'
on-host cedar visitor visit ash:9228 2 remote &
on-host ash visitor serve ash:9228 2
wait $!)");
    CHECK(outcome.errors.empty());
    REQUIRE(outcome.status == 0);
    CHECK(outcome.json().back()["left"] == 2);
}
