#pragma once

#include "base/text.hpp"

#include <weft/options.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace weft::detail {

/// Writes whole lines to standard error.
class Log {
public:
    Log() = default;
    Log(LogLevel level, Rank rank) : level_(level), rank_(rank) {}

    template <class... Pieces>
    void warn(const Pieces&... pieces) const {
        if (level_ >= LogLevel::warn) write("warning: ", concat(pieces...));
    }

    template <class... Pieces>
    void info(const Pieces&... pieces) const {
        if (level_ >= LogLevel::info) write("", concat(pieces...));
    }

    /// Writes output that the user asked for, whatever the log level. The lines stay together.
    void report(const std::vector<std::string>& lines) const;

private:
    [[nodiscard]] std::string line_of(std::string_view severity, std::string_view text) const;
    void write(std::string_view severity, std::string_view text) const;

    LogLevel level_ = LogLevel::off;
    Rank rank_;
};

}  // namespace weft::detail
