#pragma once

#include "check/check.hpp"
#include "common/start.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tool::check {

inline constexpr Seconds default_deadline{10};

/// What to run. A server takes it from its client.
struct Selection {
    std::vector<std::string> names;  // none means all
    Seconds deadline = default_deadline;

    [[nodiscard]] std::string written() const;
    static Selection read(std::string_view text);
};

/// Throws `WrongUse` unless it is a time from a millisecond to a day.
Seconds read_deadline(std::string_view text);

/// The checks that are named, in the order of `all`. Throws `WrongUse` for a name that is none.
Checks select(const Checks& all, const std::vector<std::string>& names);

/// Moves the last of the names to `start` if it is a host and no check. Throws `WrongUse` if it seems to be neither.
void take_host(const Checks& all, std::vector<std::string>& names, Start& start);

}  // namespace tool::check
