#include "base/settings.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "engine/core/limits.hpp"
#include "support/catch.hpp"
#include "support/property.hpp"

#include <chrono>

using namespace std::chrono_literals;
using namespace weft::detail;
using test::error_of;

TEST_CASE("sizes are read as people type them") {
    for (const char* text :
         {"65536", "64k", "64K", "64KiB", "64 KB", " 64 kib\r\n", "+64k", "0.0625m", "65536 bytes"}) {
        CAPTURE(text);
        CHECK(read_size(text) == 65536U);
    }
    CHECK(read_size("1.5 GiB") == 3 * gibibyte / 2);
    CHECK(read_size("1e6") == 1'000'000U);
    for (const char* text : {"", "k", "-1", "64q", "64 k b", "1,024", "1.024", "0x40", "nan", "inf", "1e30", "64k;"}) {
        CAPTURE(text);
        CHECK(!read_size(text));
    }
}

TEST_CASE("times and switches are read as people type them") {
    CHECK(read_duration("2.5s") == 2500ms);
    CHECK(read_duration("2.5") == 2500ms);
    CHECK(read_duration(" 10 US ") == 10us);
    CHECK(read_duration("10\u00b5s") == 10us);
    CHECK(read_duration("2 min") == 120s);
    CHECK(!read_duration("-1s"));
    CHECK(!read_duration("soon"));
    for (const char* text : {"on", "yes", "TRUE", "1", " On\t"}) CHECK(read_switch(text) == true);
    for (const char* text : {"off", "No", "false", "0"}) CHECK(read_switch(text) == false);
    CHECK(!read_switch("2"));
}

TEST_CASE("a size or time that weft prints reads back the same") {
    test::check_property([] {
        const auto value = *rc::gen::inRange<std::uint64_t>(0, 1U << 20U) << *rc::gen::inRange(0U, 32U);
        RC_ASSERT(read_size(format_size(value)).value() == value);
        const std::chrono::nanoseconds time(static_cast<std::int64_t>(value));
        RC_ASSERT(read_duration(format_duration(time)).value().count() == time.count());
    });
}

TEST_CASE("an option wins over its variable, and that over the default; an empty variable is unset") {
    const Environment environment{{"WEFT_MEMORY", " 2 MB "}, {"WEFT_WAIT", "SPIN"}, {"WEFT_AGGREGATE", "  "}};
    const weft::Settings settings = resolve_settings({.wait = weft::Wait::yield}, environment);
    CHECK(settings.memory == 2 * mebibyte);
    CHECK(settings.wait == weft::Wait::yield);
    CHECK(settings.aggregate == true);
    CHECK(settings.close_timeout == 0s);
}

TEST_CASE("a bad value is an error that names the variable, the value and what is allowed") {
    const auto with = [](const char* name, const char* value) {
        return error_of([&] { Limits(resolve_settings({}, {{name, value}}), 2); });
    };
    CHECK(with("WEFT_PROGRESS", "threads") ==
          "bad_setting: WEFT_PROGRESS is \"threads\", but must be manual, thread or helper");
    CHECK(with("WEFT_FRAME_LIMIT", "17k") ==
          "bad_setting: WEFT_FRAME_LIMIT is \"17k\", but must be auto, or 512 B to 16 KiB");
    CHECK_CONTAINS(with("WEFT_AGGREGATE", "o\x1b[2J\nn"), "\"o\\x1b[2J\\x0an\"");
    CHECK_CONTAINS(with("WEFT_BACKLOG", "16k"), "frames of 16 KiB need 64 KiB");
    CHECK_CONTAINS(with("WEFT_RECEIVE_BUFFER_SIZE", "16k"), "do not hold two frames of 16 KiB");
    CHECK_CONTAINS(error_of([] { resolve_settings({.receive_buffers = 1}, {}); }), "Settings::receive_buffers is 1");
    CHECK_CONTAINS(error_of([] { Limits(resolve_settings({.memory = 65536, .frame_limit = 8192}, {}), 2); }),
                   "needs 384 KiB");
}

TEST_CASE("the settings of an adapter are read as its own tools print them") {
    const weft::Settings settings = resolve_settings({}, {{"WEFT_VERBS_PARTITION_KEY", "0X8001"},
                                                          {"WEFT_VERBS_MTU", "1k"},
                                                          {"WEFT_VERBS_GID_INDEX", "0"},
                                                          {"WEFT_VERBS_PORT", "Auto"},
                                                          {"WEFT_VERBS_DEVICE", " mlx5_0 "},
                                                          {"WEFT_TIMESTAMPS", "yes"}});
    CHECK((settings.verbs_partition_key == 0x8001 && settings.verbs_mtu == 1024 && settings.verbs_gid_index == 0));
    CHECK((settings.verbs_port == -1 && settings.verbs_device == "mlx5_0"));
    CHECK(settings.timestamps == weft::Timestamps::on);
    for (const char* text : {"1500", "8192", "-1", "0x", "0x400g", "4294968320"}) {
        CHECK_CONTAINS(error_of([&] { resolve_settings({}, {{"WEFT_VERBS_MTU", text}}); }),
                       "must be auto, or a power of two from 256 to 4096");
    }
    CHECK_CONTAINS(error_of([] { resolve_settings({.verbs_hop_limit = -1}, {}); }), "is -1, but must be 1 to 255");
}

TEST_CASE("an unknown variable is a warning that names the nearest") {
    const auto warnings = unknown_variables({{"WEFT_AGREGATE", "on"}, {"WEFT_RANK", "0"}, {"WEFT_MEMORY", "1m"}});
    REQUIRE(warnings.size() == 1);
    CHECK(warnings[0] == "WEFT_AGREGATE is not a setting, and is ignored. The nearest is WEFT_AGGREGATE.");
}

TEST_CASE("a worker's buffers stay within its memory setting, and its credit within its buffers") {
    CHECK(Limits(resolve_settings({}, {}), 2).buffer_bytes() <= 16 * mebibyte);
    test::check_property([] {
        const auto memory = *rc::gen::inRange<std::size_t>(48, 1024) * kibibyte << *rc::gen::inRange(0U, 8U);
        const auto peers = *rc::gen::inRange<std::size_t>(1, 64) << *rc::gen::inRange(0U, 10U);
        const Limits limits(resolve_settings({.memory = memory}, {}), peers);
        RC_ASSERT(limits.buffer_bytes() <= memory);
        RC_ASSERT(limits.receive.window * peers + limits.receive.shared_blocks <= limits.hold_blocks + peers);
        RC_ASSERT(std::max(limits.receive.window / 2, limits.receive.shared_blocks) * 256 >=
                  limits.receive.frame_limit);
    });
}
