// What people type: lines of NAME=VALUE, and addresses.

#include "base/settings.hpp"
#include "base/host_port.hpp"
#include "base/text.hpp"
#include "engine/core/limits.hpp"
#include "fuzz/target.hpp"

namespace fuzz {

using namespace weft::detail;

std::vector<std::string> seeds() {
    std::vector<std::string> seeds{"[::1]:9228", "WEFT_MEMORY=1.5 MB\nWEFT_FRAME_LIMIT=4k\nWEFT_SILENCE_LIMIT=2.5s"};
    for (const weft::SettingInfo& setting : describe(resolve_settings({}, {})))
        seeds.push_back(setting.variable + '=' + setting.value);
    return seeds;
}

void run(weft::Bytes input) {
    allow_errors([&] { static_cast<void>(HostPort::parse(as_text(input))); });

    Environment environment;
    for (const std::string& line : split(as_text(input), '\n')) {
        const std::size_t equals = line.find('=');
        if (equals != std::string::npos && environment.size() < 4)
            environment[line.substr(0, equals)] = line.substr(equals + 1);
    }
    static_cast<void>(unknown_variables(environment));
    allow_errors([&] {
        const weft::Settings resolved = resolve_settings({}, environment);
        static_cast<void>(describe(resolved));
        for (const std::size_t workers : {1UL, 1000UL, 1UL << 28U})
            require(Limits(resolved, workers).receive.are_usable(), "settings that are taken can be used");
    });
}

}  // namespace fuzz
