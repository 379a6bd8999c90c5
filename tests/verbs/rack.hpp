#pragma once

#include "standin/standin.hpp"
#include "support/catch.hpp"

#include <weft/runtime.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace test {

using namespace std::chrono_literals;

/// "mlx5_N" on host N, with one RoCE port whose table is the usual one, and whose address is 10.0.0.(N + 1).
standin::Adapter roce(std::uint32_t host);

/// The same with an InfiniBand port, whose LID is N + 1.
standin::Adapter infiniband(std::uint32_t host);

/// Adapters that are plugged in while this lives. At its end the test fails if a rule was broken or anything is left.
class Rack {
public:
    explicit Rack(const std::vector<standin::Adapter>& adapters = {roce(0), roce(1)}) { standin::plug_in(adapters); }
    Rack(const Rack&) = delete;
    Rack& operator=(const Rack&) = delete;
    ~Rack() {
        for (const std::string& offence : standin::unplug()) FAIL_CHECK(offence);
    }
};

struct Plan {
    weft::Settings settings = {};
    std::uint32_t ranks = 2;
    std::function<void(std::uint32_t, weft::Options&)> adjust = {};
};

/// A job on the direct backend with rank N on host N, all of which the test's own thread drives.
class Ranks {
public:
    /// A rank that cannot start has its reason in `errors`.
    explicit Ranks(const Plan& plan = {});

    /// Fails the test if the rank did not start.
    weft::Runtime& runtime(std::uint32_t rank);
    weft::Worker& operator[](std::uint32_t rank) { return runtime(rank).worker(); }

    /// Drives all ranks until the predicate holds, and fails the test if that takes long.
    void until(const std::function<bool()>& predicate);

    /// Drives all ranks until they have nothing to do.
    void settle();

    /// Posts a payload whose every byte is checked when it arrives.
    void send(std::uint32_t from, std::uint32_t to, std::size_t size, const weft::Completion& completion = {});

    /// Between ranks 0 and 1, one each way. Both must arrive, with no error.
    void exchange(std::size_t size);

    /// Closes all at once, which must go without an error.
    void close();

    std::vector<std::string> errors;  // of each rank, a line for each, as `error_of` gives them
    std::vector<std::size_t> arrived;

private:
    std::vector<std::vector<std::byte>> payloads_;
    std::vector<std::unique_ptr<weft::Runtime>> runtimes_;
};

}  // namespace test
