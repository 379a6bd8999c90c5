#include "base/host_port.hpp"
#include "connection/handshake.hpp"
#include "support/catch.hpp"

#include <weft/runtime.hpp>

#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <list>
#include <string>

namespace {

using namespace std::chrono_literals;
using namespace weft::detail;
namespace wire = weft::wire;

constexpr weft::Call<int, int> negate{1};
constexpr auto patience = 60s;

weft::Options with_key(const std::string& key) {
    return {.settings = {.key = key, .authentication = !key.empty(), .log = weft::LogLevel::off}};
}

class Server {
public:
    explicit Server(weft::Options options = with_key("")) : runtime_(listening(std::move(options))) {
        weft::Worker& worker = runtime_.worker();
        worker.on(negate, [](weft::Peer /*source*/, int value) { return -value; });
        worker.on_join([this](weft::Peer /*peer*/) { ++joined; });
        worker.start({.run_handlers = true});
    }

    [[nodiscard]] std::uint16_t port() const { return runtime_.port(); }
    [[nodiscard]] std::string address() const { return concat("127.0.0.1:", port()); }

    std::atomic<int> joined = 0;

private:
    static weft::Options listening(weft::Options options) {
        if (options.connections.listen.empty()) options.connections.listen = "127.0.0.1:0";
        return options;
    }

    weft::Runtime runtime_;
};

/// "served", or the error.
std::string visit(const std::string& address, const weft::Options& options = with_key("")) {
    const std::string error = test::error_of([&] {
        weft::Runtime runtime(options);
        const int answer = runtime.worker().call(runtime.worker().connect(address), negate, 5);
        REQUIRE(answer == -5);
        runtime.close();
    });
    return error == "nothing was thrown" ? "served" : error;
}

/// A plain socket, for what weft's own client would never do.
class Stranger {
public:
    explicit Stranger(const Server& server) : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket") {
        const std::string address = HostPort::parse(server.address()).resolve()[0].encode();
        REQUIRE(connect(socket_.get(), reinterpret_cast<const sockaddr*>(address.data()), address.size()) == 0);
    }

    void say(weft::Bytes bytes) { send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }
    void say(wire::ControlMessageKind kind, weft::Bytes body) {
        say(wire::bytes_of(wire::ControlMessageHeader{.kind = kind, .size = static_cast<std::uint32_t>(body.size())}));
        say(body);
    }

    /// All that comes until the server hangs up.
    std::string hear_out() {
        std::string heard;
        for (char byte = 0;; heard += byte) {
            pollfd readable{socket_.get(), POLLIN, 0};
            REQUIRE(poll(&readable, 1, std::chrono::milliseconds(patience).count()) == 1);
            if (recv(socket_.get(), &byte, 1, 0) != 1) return heard;
        }
    }

private:
    FileDescriptor socket_;
};

}  // namespace

TEST_CASE("an address is a name, an IPv4 address or an IPv6 address in brackets, and a port") {
    CHECK(HostPort::parse(" node7.example:80\n").host == "node7.example");
    CHECK(HostPort::parse(":65535").port == 65535);
    CHECK(HostPort::parse("[::1]:9").resolve()[0].text() == "[::1]:9");
    CHECK(HostPort::parse("10.1.2.3:9").resolve()[0].text() == "10.1.2.3:9");
    const auto error = [](std::string_view text) { return test::error_of([&] { HostPort::parse(text); }); };
    for (const char* const text : {"", "node7", "[::1]"}) CHECK_CONTAINS(error(text), "has no port");
    for (const char* const text : {"::1", "::1:80", "[::1:80", "[]:80"}) CHECK_CONTAINS(error(text), "needs brackets");
    for (const char* const text : {"a:", "a:65536", "a:-1", "a:http", "a:8 0"})
        CHECK_CONTAINS(error(text), "needs a port from 0");
    CHECK_CONTAINS(visit(":9"), "needs a host, and a port above 0");
}

TEST_CASE("a job on one host opens its endpoint at its first connection") {
    const Server server;
    weft::Options options = with_key("");
    options.workers = 2;
    options.settings.local = weft::Local::on;
    CHECK(visit(server.address(), options) == "served");
}

TEST_CASE("a server that cannot listen says why") {
    const Server first;
    CHECK_CONTAINS(test::error_of([&] { Server({.connections = {.listen = first.address()}}); }),
                   "Address already in use");
    CHECK_CONTAINS(test::error_of([&] { Server({.connections = {.limit = 1U << 21U}}); }), "must be at most 1048576");
}

TEST_CASE("the right key admits a client, and a wrong or missing one is refused by name") {
    if (WEFT_OPENSSL == 0) {
        CHECK_CONTAINS(visit("127.0.0.1:1", with_key("sesame")), "bad_setting: this weft was built without OpenSSL");
        return;
    }
    const Server locked(with_key("open sesame"));
    CHECK_CONTAINS(visit(locked.address(), with_key("open barley")),
                   "refused: cannot connect to " + locked.address() + ": wrong key");
    CHECK_CONTAINS(visit(locked.address()), "the client has WEFT_AUTHENTICATION off");
    CHECK(locked.joined == 0);
    CHECK(visit(Server().address()) == "served");
    CHECK(visit(locked.address(), with_key("open sesame")) == "served");
    CHECK_CONTAINS(visit(Server().address(), with_key("open sesame")), "the server has WEFT_AUTHENTICATION off");
}

TEST_CASE("a signature is HMAC-SHA256, and the key is shown nowhere") {
    for (const weft::SettingInfo& setting : weft::describe_settings({.key = "sesame"})) {
        if (setting.variable == "WEFT_KEY") CHECK(setting.value == "hidden");
    }
    CHECK(!test::contains(test::error_of([] { weft::describe_settings({.key = std::string(5000, 'k')}); }), "kkk"));
    if (WEFT_OPENSSL == 0) SKIP_TEST("this build has no OpenSSL");
    // RFC 4231, test case 2.
    const std::string_view text = "what do ya want for nothing?";
    const Digest digest = Key("Jefe").sign(std::as_bytes(std::span(text)));
    CHECK(wire::load<std::uint64_t>(digest.data()) == 0x4e7560bf46c1dc5bU);
}

TEST_CASE("a client on another provider, and one too many, are refused with the cause") {
    const Server server(
        {.settings = {.log = weft::LogLevel::off}, .fabric = {.provider = "tcp"}, .connections = {.limit = 1}});
    CHECK_CONTAINS(visit(server.address(), {.fabric = {.provider = "shm"}}), "and the client \"shm\"");
    weft::Runtime first({.fabric = {.provider = "tcp"}});
    first.worker().connect(server.address());
    CHECK_CONTAINS(visit(server.address(), {.fabric = {.provider = "tcp"}}), "has its limit of 1 connections");
    first.close();
    CHECK(visit(server.address(), {.fabric = {.provider = "tcp"}}) == "served");
}

TEST_CASE("a runtime that connects to itself is told to use its rank") {
    weft::Runtime runtime({.settings = {.log = weft::LogLevel::off}, .connections = {.listen = "127.0.0.1:0"}});
    CHECK_CONTAINS(test::error_of([&] { runtime.worker().connect(concat("127.0.0.1:", runtime.port())); }),
                   "are of one job");
}

TEST_CASE("stray, slow and silent connections hold nobody up, and the oldest give way") {
    const Server server;
    std::list<Stranger> strangers;
    while (strangers.size() < 300) {
        const std::size_t bytes = strangers.size() % sizeof(wire::ControlMessageHeader);
        strangers.emplace_back(server).say(wire::bytes_of(wire::ControlMessageHeader()).first(bytes));
    }
    CHECK(visit(server.address()) == "served");
    CHECK(strangers.front().hear_out().empty());
    CHECK(server.joined == 1);
}

TEST_CASE("a server hangs up on what is not its protocol, and tells another version of weft so") {
    const Server server;
    const auto answer_to = [&](weft::Bytes bytes) {
        Stranger stranger(server);
        stranger.say(bytes);
        return stranger.hear_out();
    };
    CHECK(answer_to(std::as_bytes(std::span("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"))).empty());
    CHECK(answer_to(wire::bytes_of(wire::ControlMessageHeader{.size = ~0U})).empty());
    CHECK(answer_to(wire::bytes_of(wire::ControlMessageHeader{.kind = wire::ControlMessageKind::shutdown})).empty());
    CHECK_CONTAINS(answer_to(wire::bytes_of(wire::ControlMessageHeader{.version = 99})), "speaks wire version 99");

    const ReceiveLimits usable{.frame_limit = 1024, .window = 1, .frame_window = 1, .tag_window = 1024};
    const std::string provider = weft::Runtime().provider().provider;
    const auto size = static_cast<std::uint32_t>(provider.size());
    const std::vector<std::pair<EndpointMessage, std::string>> cases{
        {{{1, {}, {}, 0, size}, provider, "no limits"}, ""},
        {{{1, {}, usable, 0, ~0U}, provider, "a name beyond the end"}, ""},
        {{{1, {}, usable, 0, size}, provider, std::string(longest_address + 1, 'a')}, ""},
        {{{1, {}, usable, 0, size}, provider, "no socket's address"}, "is neither IPv4 nor IPv6"},
        {{{1, {}, usable, 0, 3}, "a\nb", "address"}, "the client \"a\\"},
    };
    for (const auto& [endpoint_info, words] : cases) {
        Stranger stranger(server);
        stranger.say(wire::ControlMessageKind::hello, wire::bytes_of(wire::Hello()));
        std::vector<std::byte> body = endpoint_info.encode();
        body.resize(body.size() + sizeof(Digest));
        stranger.say(wire::ControlMessageKind::endpoint_info, body);
        const std::string after_challenge =
            stranger.hear_out().substr(sizeof(wire::ControlMessageHeader) + sizeof(wire::Nonce));
        CHECK(after_challenge.empty() == words.empty());
        CHECK_CONTAINS(after_challenge, words);
    }
    CHECK(server.joined == 0);
    CHECK(visit(server.address()) == "served");
}

TEST_CASE("nothing that was on its way to a server reaches the next at its address, and what waited for it fails") {
    constexpr weft::Message<int> number{9};
    weft::Runtime client;
    weft::Worker& worker = client.worker();
    worker.on_leave([](weft::Peer /*peer*/, const weft::Status& /*status*/) {});
    std::string address = "127.0.0.1:0";
    weft::Request unanswered;
    for (const int life : {1, 2}) {
        weft::Runtime server({.settings = {.log = weft::LogLevel::off}, .connections = {.listen = address}});
        address = "127.0.0.1:" + std::to_string(server.port());
        std::vector<int> handled;
        server.worker().on(number, [&](weft::Peer /*source*/, int value) { handled.push_back(value); });
        const std::array both{&worker, &server.worker()};

        weft::Request connected;
        const weft::Peer peer = worker.connect(address, {.completion = connected});
        REQUIRE(weft::wait_until(
            both, [&] { return connected.status().done() && !unanswered.status().pending(); }, patience));
        worker.send(peer, number, life);
        if (life == 1) {
            // The server makes no more progress.
            worker.call(peer, negate, 1, {.completion = unanswered});
            worker.push();
            continue;
        }
        REQUIRE(weft::wait_until(both, [&] { return !handled.empty(); }, patience));
        CHECK(handled == std::vector{2});
        CHECK(unanswered.status().code() == weft::Code::peer_failed);
    }
}

TEST_CASE("a client may start first, and a server that is started again on its port is a new peer") {
    const std::string address = Server().address();
    weft::Runtime client;
    weft::Worker& worker = client.worker();
    std::vector<weft::Peer> lost;
    worker.on_leave([&](weft::Peer peer, const weft::Status& status) {
        if (status.code() == weft::Code::peer_failed) lost.push_back(peer);
    });
    for (std::size_t life = 0; life < 2; ++life) {
        weft::Request connected;
        const weft::Peer peer = worker.connect(address, {.completion = connected});
        CHECK(worker.wait(connected, 200ms).pending());
        {
            const Server server({.connections = {.listen = address}});
            REQUIRE(worker.wait(connected, patience).done());
            CHECK(worker.call(peer, negate, 1) == -1);
        }
        REQUIRE(worker.wait_until([&] { return lost.size() > life; }, patience));
        CHECK(lost.back() == peer);
        CHECK_CONTAINS(test::error_of([&] { worker.call(peer, negate, 1); }), "peer_failed");
    }
    CHECK(lost[0] != lost[1]);
}
