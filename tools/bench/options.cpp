#include "bench/options.hpp"

#include "common/job.hpp"

#include <weft/info.hpp>
#include <weft/status.hpp>

#include <functional>
#include <map>

namespace tool::bench {
namespace {

constexpr std::size_t largest_of_all = std::size_t{16} << 20;
constexpr std::size_t largest_size = std::size_t{1} << 40;

/// An option whose text `read` turns into a value, or refuses with `weft::Error`.
CLI::Option* add(CLI::App& app, const std::string& names, const std::string& type, const std::string& help,
                 const std::function<void(const std::string&)>& read) {
    const auto parse = [read, flag = names.substr(0, names.find(','))](const std::string& text) {
        try {
            read(text);
        } catch (const weft::Error& error) {
            throw CLI::ValidationError(flag, error.what());
        }
    };
    return app.add_option_function<std::string>(names, parse, help)->type_name(type);
}

[[noreturn]] void refuse(const std::string& reason) {
    throw weft::Error(weft::Code::invalid_argument, reason);
}

void read_sizes(const std::string& text, Options& options) {
    options.all_sizes = CLI::detail::to_lower(CLI::detail::trim_copy(text)) == "all";
    if (options.all_sizes) {
        options.sizes = sizes_between(1, largest_of_all);
        options.sizes.insert(options.sizes.begin(), 0);
        return;
    }
    for (const std::string& item : CLI::detail::split(text, ',')) {
        options.sizes.push_back(weft::parse_size(item));
        if (options.sizes.back() > largest_size) refuse("a size can be at most 1 TiB");
    }
}

std::uint64_t read_count(const std::string& text, std::uint64_t least) {
    std::uint64_t count = 0;
    try {
        count = weft::parse_size(text);
    } catch (const weft::Error&) {
        refuse(fmt::format("\"{}\" is not a whole number", text));
    }
    if (count < least) refuse(fmt::format("it must be at least {}", least));
    return count;
}

}  // namespace

std::vector<std::size_t> sizes_between(std::size_t least, std::size_t most) {
    std::vector<std::size_t> sizes;
    for (std::size_t size = least; size <= most; size *= 2) sizes.push_back(size);
    return sizes;
}

void declare_options(CLI::App& app, Options& options, const std::vector<std::string>& tests) {
    static const std::map<std::string, weft::Wait> waits{{"spin", weft::Wait::spin},
                                                         {"yield", weft::Wait::yield},
                                                         {"sread", weft::Wait::sleep},
                                                         {"fd", weft::Wait::sleep}};

    app.add_option("TEST", options.test, "What to measure")->required()->check(CLI::IsMember(tests));
    add_fabric_options(app, options.runtime.fabric);
    add(app, "-S,--size", "SIZE", "One size, a list (0,8,4k,1m), or all",
        [&](const std::string& text) { read_sizes(text, options); });
    add(app, "-I,--iterations", "N",
        "Timed round trips, operations, or messages from each sender (default: half a second's worth)",
        [&](const std::string& text) { options.iterations = read_count(text, 1); });
    add(app, "-w,--warmup", "N", "Iterations before the clock starts (default: a tenth of -I, at most 1000)",
        [&](const std::string& text) { options.warmup = read_count(text, 0); });
    add(app, "-W,--window", "N",
        "Wait after every N (default: 64 for bandwidth, tagged, put and get, 1 for collectives, else never)",
        [&](const std::string& text) { options.window = read_count(text, 1); });
    add(app, "--delay", "TIME", "How long the receiver's handler takes for each message of a stream, such as 10us",
        [&](const std::string& text) { options.delay = weft::parse_duration(text); });
    add(app, "-c,--wait", "HOW", "spin, yield, sread (sleep inside weft) or fd (sleep in this tool's epoll)",
        [&](const std::string& text) {
            if (!waits.contains(text)) refuse(fmt::format("\"{}\" is not spin, yield, sread or fd", text));
            options.runtime.settings.wait = waits.at(text);
            options.own_epoll = text == "fd";
        });
    app.add_flag("-v,--verify", options.verify, "Check every byte or value that is received");
    app.add_flag("--json", options.json, "One JSON object a line");
}

}  // namespace tool::bench
