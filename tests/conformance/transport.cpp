#include "api/backends.hpp"
#include "base/settings.hpp"
#include "support/job.hpp"
#include "support/pattern.hpp"
#include "support/sink.hpp"

#include <array>
#include <vector>

using namespace weft::detail;

TEST_CASE("a transport refuses a frame that is too long or empty, and carries the next") {
    constexpr std::size_t limit = 1024;
    sim::Network network(test::target().seed);
    const bool simulated = test::target().provider == "sim";
    const weft::Settings settings = resolve_settings({}, read_environment());
    const auto backend = simulated ? network.backend() : make_backend({test::target().provider}, settings);
    const std::string provider = backend->candidates(2, true).front();
    const TransportOptions options{.frame_limit = limit, .buffer_count = 2, .buffer_size = 2 * limit, .peers = 2};
    test::Sink sink;
    const std::vector<std::byte> bytes = test::pattern(limit + 1, 0);
    const std::array ends{backend->open(provider, options), backend->open(provider, options)};
    const std::array addresses{ends[0]->address(), ends[1]->address()};
    for (const auto& end : ends) end->set_peers(addresses);

    const auto registration = ends[0]->register_memory(bytes, Access::local);
    const auto cq_data = ends[0]->info().cq_data ? std::optional(0xfedcba98U) : std::nullopt;
    const auto send = [&](std::size_t size) {
        return ends[0]->send(1, {weft::Bytes(bytes).first(size), registration.get(), cq_data}, sink);
    };
    CHECK(send(limit + 1).message() == "a frame of 1025 bytes is over the limit of 1024");
    CHECK(send(0).failed());
    for (weft::Status status = weft::Code::retry; sink.frames.empty();) {
        if (status.retry()) status = send(limit);
        if (status.failed()) FAIL(status.message());
        for (const auto& end : ends) end->poll(sink);
    }
    CHECK((sink.frames.size() == 1 && sink.frames[0] == test::pattern(limit, 0)));
    CHECK(sink.cq_data == cq_data);
    for (const weft::Status& end : sink.ends) CHECK(end.done());
    for (const auto& end : ends) end->shut_down();
}
