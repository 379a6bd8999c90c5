#include "base/settings.hpp"

#include "base/quantity.hpp"
#include "base/text.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <chrono>
#include <type_traits>
#include <utility>

namespace weft::detail {
namespace {

using std::chrono::nanoseconds;

struct Switch {
    static std::optional<bool> read(std::string_view text) { return read_switch(text); }
    static bool allows(bool /*value*/) { return true; }
    static std::string format(bool value) { return value ? "on" : "off"; }
    static std::string allowed() { return "on or off"; }
};

template <class Enum>
struct Choice {
    std::vector<std::string> names;  // in the order of the enumerators

    [[nodiscard]] std::optional<Enum> read(std::string_view text) const {
        const std::optional<bool> on = read_switch(text);
        const auto found = std::find(names.begin(), names.end(), on ? Switch::format(*on) : lowercase(text));
        if (found == names.end()) return std::nullopt;
        return static_cast<Enum>(found - names.begin());
    }
    [[nodiscard]] bool allows(Enum value) const { return static_cast<std::size_t>(value) < names.size(); }
    [[nodiscard]] std::string format(Enum value) const {
        return allows(value) ? names[static_cast<std::size_t>(value)] : concat(static_cast<int>(value));
    }
    [[nodiscard]] std::string allowed() const {
        return join({names.begin(), names.end() - 1}, ", ") + " or " + names.back();
    }
};

struct Amount {
    enum Kind { bytes, bytes_or_auto, count };
    Kind kind;
    std::size_t least;
    std::size_t most;

    [[nodiscard]] std::optional<std::size_t> read(std::string_view text) const {
        if (kind == bytes_or_auto && lowercase(text) == "auto") return 0;
        return read_size(text);
    }
    [[nodiscard]] bool allows(std::size_t value) const {
        return (kind == bytes_or_auto && value == 0) || (value >= least && value <= most);
    }
    [[nodiscard]] std::string format(std::size_t value) const {
        if (kind == bytes_or_auto && value == 0) return "auto";
        return kind == count ? concat(value) : format_size(value);
    }
    [[nodiscard]] std::string allowed() const {
        return concat(kind == bytes_or_auto ? "auto, or " : "", format(least), " to ", format(most));
    }
};

struct Integer {
    enum Kind { plain, plain_or_auto, power_of_two_or_auto, hexadecimal_or_auto };
    static constexpr int automatic = -1;
    Kind kind;
    int least;
    int most;

    [[nodiscard]] std::optional<int> read(std::string_view text) const {
        const std::string word = lowercase(text);
        if (kind != plain && word == "auto") return automatic;
        std::optional<std::size_t> value = read_size(word);
        if (word.starts_with("0x")) {
            const char* const last = word.data() + word.size();
            const auto [end, error] = std::from_chars(word.data() + 2, last, value.emplace(), 16);
            if (end != last || error != std::errc()) value.reset();
        }
        return value && std::cmp_less_equal(*value, most) ? std::optional(static_cast<int>(*value)) : std::nullopt;
    }
    [[nodiscard]] bool allows(int value) const {
        if (value == automatic) return kind != plain;
        return value >= least && value <= most &&
               (kind != power_of_two_or_auto || std::has_single_bit(static_cast<unsigned>(value)));
    }
    [[nodiscard]] std::string format(int value) const {
        if (kind != plain && value == automatic) return "auto";
        return kind == hexadecimal_or_auto && value >= 0 ? concat("0x", std::hex, value) : concat(value);
    }
    [[nodiscard]] std::string allowed() const {
        return concat(kind != plain ? "auto, or " : "", kind == power_of_two_or_auto ? "a power of two from " : "",
                      format(least), " to ", format(most));
    }
};

struct Name {
    static constexpr std::size_t longest = 63;

    static std::optional<std::string> read(std::string_view text) {
        return std::string(lowercase(text) == "auto" ? "" : text);
    }
    static bool allows(const std::string& value) { return value.size() <= longest; }
    static std::string format(const std::string& value) { return value.empty() ? "auto" : printable(value); }
    static std::string allowed() { return concat("auto, or a name of up to ", longest, " bytes"); }
};

struct Names {
    std::size_t most;

    static std::optional<std::string> read(std::string_view text) { return std::string(text); }
    [[nodiscard]] bool allows(const std::string& value) const {
        const std::vector<std::string> names = list_of_names(value);
        return names.size() <= most &&
               std::ranges::all_of(names, [](const std::string& name) { return !name.empty() && Name::allows(name); });
    }
    static std::string format(const std::string& value) { return value.empty() ? "none" : printable(value); }
    [[nodiscard]] std::string allowed() const { return concat("up to ", most, " names, with commas between"); }
};

struct FilePath {
    static constexpr std::size_t longest = 4000;

    // "off" turns the setting off, because a file of that name would surprise the user.
    static std::optional<std::string> read(std::string_view text) {
        const std::optional<bool> on = read_switch(text);
        if (on == true) return std::nullopt;
        return std::string(on ? "" : text);
    }
    static bool allows(const std::string& value) {
        return value.size() <= longest && value.find('\0') == std::string::npos;
    }
    static std::string format(const std::string& value) { return value.empty() ? "off" : printable(value); }
    static std::string allowed() { return concat("off, or a path of up to ", longest, " bytes"); }
};

struct Duration {
    nanoseconds least;
    nanoseconds most;

    [[nodiscard]] bool allows(nanoseconds value) const { return value >= least && value <= most; }
    [[nodiscard]] std::string allowed() const { return concat(format_duration(least), " to ", format_duration(most)); }
};

/// A duration, or a word that stands for 0.
struct DurationOr {
    std::string word;
    Duration range;

    [[nodiscard]] std::optional<nanoseconds> read(std::string_view text) const {
        if (lowercase(text) == word || (word == "off" && read_switch(text) == false)) return nanoseconds();
        const std::optional<nanoseconds> value = read_duration(text);
        return value == nanoseconds() && word != "off" ? std::nullopt : value;
    }
    [[nodiscard]] bool allows(nanoseconds value) const { return value == nanoseconds() || range.allows(value); }
    [[nodiscard]] std::string format(nanoseconds value) const {
        return value == nanoseconds() ? word : format_duration(value);
    }
    [[nodiscard]] std::string allowed() const { return word + ", or " + range.allowed(); }
};

struct Secret {
    static constexpr std::size_t longest = 4096;

    static std::optional<std::string> read(std::string_view text) { return std::string(text); }
    static bool allows(const std::string& value) { return value.size() <= longest; }
    static std::string format(const std::string& value) { return value.empty() ? "none" : "hidden"; }
    static std::string allowed() { return concat("text of up to ", longest, " bytes"); }
};

// The one table of settings: variable, field, values, default, meaning.
template <class Visit>
void for_each_setting(Visit visit) {
    using namespace std::chrono_literals;
    visit("WEFT_PROGRESS", &Settings::progress, Choice<Progress>{{"manual", "thread", "helper"}}, "helper",
          "Who moves data between calls: nobody, a thread for each worker at once, or a sleeping thread within 10 ms. "
          "None runs handlers.");
    visit("WEFT_WAIT", &Settings::wait, Choice<Wait>{{"adaptive", "spin", "yield", "sleep"}}, "adaptive",
          "What a wait does while nothing happens. Adaptive spins briefly, then sleeps.");
    visit("WEFT_AGGREGATE", &Settings::aggregate, Switch{}, "on", "Pack the messages of a burst into shared frames.");
    visit("WEFT_MEMORY", &Settings::memory, Amount{Amount::bytes, 48 * kibibyte, 64 * gibibyte}, "12 MiB",
          "A worker's buffers and pools, all together. A size below that is not auto replaces its share.");
    visit("WEFT_BACKLOG", &Settings::backlog, Amount{Amount::bytes_or_auto, 16 * kibibyte, 64 * gibibyte}, "auto",
          "Room for sends from handlers that cannot leave yet. Auto is a third of the memory.");
    visit("WEFT_FRAME_LIMIT", &Settings::frame_limit, Amount{Amount::bytes_or_auto, 512, 16 * kibibyte}, "auto",
          "The largest frame; two peers use the smaller of theirs. Auto is a 64th of the memory, from 1 to 16 KiB, "
          "and up to 8 times that in a stream over tcp.");
    visit("WEFT_RECEIVE_BUFFERS", &Settings::receive_buffers, Amount{Amount::count, 2, 64}, "6",
          "Multi-receive buffers in the ring. Leases may pin all but two.");
    visit("WEFT_RECEIVE_BUFFER_SIZE", &Settings::receive_buffer_size, Amount{Amount::bytes_or_auto, kibibyte, gibibyte},
          "auto", "The size of each, at least two frames. Auto divides a quarter of the memory among them.");
    visit("WEFT_ALLOCATION_LIMIT", &Settings::allocation_limit, Amount{Amount::bytes, 0, 1024 * gibibyte}, "1 GiB",
          "What weft may allocate at once for large messages that have no placement; a larger one is rejected. Leases "
          "may keep as much again.");
    visit("WEFT_TAG_BUDGET", &Settings::tag_budget, Amount{Amount::bytes, 4 * kibibyte, 1024 * gibibyte}, "64 MiB",
          "Unexpected tagged messages beyond this slow their senders, unless a receive is stuck behind them. Those "
          "that a worker sends may take as much again.");
    visit("WEFT_CLOSE_TIMEOUT", &Settings::close_timeout, DurationOr{"auto", {1ms, 2400h}}, "auto",
          "How long closing waits for peers. Auto waits for the job's ranks as long as they live, and a minute for "
          "others.");
    visit("WEFT_SILENCE_LIMIT", &Settings::silence_limit, DurationOr{"off", {1s, 2400h}}, "off",
          "Fail a peer that has not answered for this long, even if it is only stopped.");
    visit("WEFT_EXPLAIN_AFTER", &Settings::explain_after, DurationOr{"off", {100ms, 2400h}}, "1 min",
          "A wait that has lasted this long logs, once, what it is waiting for.");
    visit("WEFT_KEY", &Settings::key, Secret{}, "",
          "The secret that a server and its clients must share. With none they use the user's key file.");
    visit("WEFT_AUTHENTICATION", &Settings::authentication, Switch{}, "on",
          "Off uses no key, so a server admits anyone who can reach it.");
    visit("WEFT_LOG", &Settings::log, Choice<LogLevel>{{"off", "warn", "info"}}, "warn",
          "What weft writes to standard error.");
    visit("WEFT_STATS", &Settings::stats, Switch{}, "off",
          "At the end, each worker says on standard error what it did and where its time went.");
    visit("WEFT_TRACE", &Settings::trace, FilePath{}, "off", "The file to which the ranks write a trace at the end.");
    visit("WEFT_TRACE_MEMORY", &Settings::trace_memory, Amount{Amount::bytes, 4 * kibibyte, 64 * gibibyte}, "8 MiB",
          "Room for a worker's latest events, at 48 bytes each.");
    visit("WEFT_MULTI_RECEIVE", &Settings::multi_receive, Switch{}, "on",
          "Off posts a buffer for each frame, as on a provider without FI_MULTI_RECV.");
    visit("WEFT_CQ_DATA", &Settings::cq_data, Switch{}, "on",
          "Off puts a frame's source into the frame, as on a provider without CQ data.");
    visit("WEFT_RMA", &Settings::rma, Switch{}, "on",
          "Off moves large messages, puts and gets in frames, as on a provider without RMA.");
    visit("WEFT_WAIT_DESCRIPTOR", &Settings::wait_descriptor, Switch{}, "on",
          "Off sleeps by polling with back-off, as on a provider without a wait descriptor.");
    visit(
        "WEFT_TIMESTAMPS", &Settings::timestamps, Choice<Timestamps>{{"off", "on", "host", "nic"}}, "off",
        "Stamp what arrives, and let sends ask for stamps. On takes the adapter's if it has them; nic requires them.");
    visit("WEFT_LOCAL", &Settings::local, Choice<Local>{{"auto", "on", "off"}}, "auto",
          "Reach workers on this host through shared memory. Auto does, unless a provider was named and the job is on "
          "one host.");
    visit("WEFT_RAILS", &Settings::rails, Names{most_rails}, "",
          "libfabric domains or interfaces over which to stripe large transfers, such as eth0,eth1.");
    visit("WEFT_BACKEND", &Settings::backend, Choice<weft::Backend>{{"ofi", "verbs"}}, "ofi",
          "Use libfabric, or rdma-core directly. The settings below are for the latter.");
    visit("WEFT_VERBS_DEVICE", &Settings::verbs_device, Name{}, "auto",
          "The device, such as mlx5_0. Auto is the one with the fastest active port.");
    visit("WEFT_VERBS_PORT", &Settings::verbs_port, Integer{Integer::plain_or_auto, 1, 255}, "auto",
          "Its port. Auto is the fastest that is active.");
    visit("WEFT_VERBS_GID_INDEX", &Settings::verbs_gid_index, Integer{Integer::plain_or_auto, 0, 255}, "auto",
          "The port's GID. Auto agrees on one with each peer, RoCE v2 first.");
    visit("WEFT_VERBS_MTU", &Settings::verbs_mtu, Integer{Integer::power_of_two_or_auto, 256, 4096}, "auto",
          "The largest packet; two peers use the smaller of theirs. Auto is the port's.");
    visit("WEFT_VERBS_SERVICE_LEVEL", &Settings::verbs_service_level, Integer{Integer::plain, 0, 15}, "0",
          "InfiniBand's service level.");
    visit("WEFT_VERBS_PARTITION_KEY", &Settings::verbs_partition_key, Integer{Integer::hexadecimal_or_auto, 1, 0xffff},
          "auto", "InfiniBand's partition. Auto is the first in the port's table.");
    visit("WEFT_VERBS_TRAFFIC_CLASS", &Settings::verbs_traffic_class, Integer{Integer::plain, 0, 255}, "0",
          "RoCE's traffic class: the DSCP times 4, plus the ECN bits.");
    visit("WEFT_VERBS_HOP_LIMIT", &Settings::verbs_hop_limit, Integer{Integer::plain, 1, 255}, "64",
          "The routers that a RoCE packet may cross.");
}

constexpr std::string_view prefix = "WEFT_";
constexpr std::array<std::string_view, 5> launcher_variables{"WEFT_RANK", "WEFT_SIZE", "WEFT_JOB", "WEFT_LAUNCHER_FD",
                                                             "WEFT_STATUS_FD"};

}  // namespace

std::vector<std::string> list_of_names(std::string_view text) {
    std::vector<std::string> names = trim(text).empty() ? std::vector<std::string>() : split(text, ',');
    for (std::string& name : names) name = std::string(trim(name));
    return names;
}

Environment read_environment() {
    Environment environment;
    for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::size_t equals = text.find('=');
        if (text.starts_with(prefix) && equals != std::string_view::npos) {
            environment.emplace(text.substr(0, equals), text.substr(equals + 1));
        }
    }
    return environment;
}

Settings resolve_settings(const Settings& given, const Environment& environment) {
    Settings resolved = given;
    for_each_setting([&](std::string_view variable, auto field, const auto& values, std::string_view fallback,
                         std::string_view /*meaning*/) {
        auto& value = resolved.*field;
        if (value) {
            if (values.allows(*value)) return;
            fail(Code::bad_setting, "Settings::", lowercase(variable.substr(prefix.size())), " is ",
                 values.format(*value), ", but must be ", values.allowed());
        }
        const auto found = environment.find(variable);
        const std::string_view text = found == environment.end() ? "" : trim(found->second);
        value = values.read(text.empty() ? fallback : text);
        if (!value || !values.allows(*value)) {
            constexpr bool secret = std::is_same_v<decltype(values), const Secret&>;
            fail(Code::bad_setting, variable, " is ", secret ? "too long" : quote(text), ", but must be ",
                 values.allowed());
        }
    });
    return resolved;
}

std::vector<SettingInfo> describe(const Settings& resolved) {
    std::vector<SettingInfo> settings;
    for_each_setting(
        [&](const char* variable, auto field, const auto& values, const char* fallback, const char* meaning) {
            settings.push_back({variable, values.format(*(resolved.*field)), *fallback != 0 ? fallback : "none",
                                values.allowed(), meaning});
        });
    return settings;
}

std::vector<std::string> unknown_variables(const Environment& environment) {
    std::vector<std::string_view> known(launcher_variables.begin(), launcher_variables.end());
    for_each_setting([&](std::string_view variable, const auto&... /*rest*/) { known.push_back(variable); });

    std::vector<std::string> warnings;
    for (const auto& entry : environment) {
        const std::string& name = entry.first;
        if (std::find(known.begin(), known.end(), name) != known.end()) continue;
        const auto distance = [&](std::string_view other) { return edit_distance(lowercase(name), lowercase(other)); };
        const auto nearest = std::min_element(known.begin() + launcher_variables.size(), known.end(),
                                              [&](auto left, auto right) { return distance(left) < distance(right); });
        warnings.push_back(concat(name, " is not a setting, and is ignored. The nearest is ", *nearest, '.'));
    }
    return warnings;
}

}  // namespace weft::detail
