#include "base/log.hpp"

#include <cstdio>

namespace weft::detail {

std::string Log::line_of(std::string_view severity, std::string_view text) const {
    return concat("weft[", rank_.value(), "]: ", severity, printable(text), '\n');
}

void Log::write(std::string_view severity, std::string_view text) const {
    static_cast<void>(std::fputs(line_of(severity, text).c_str(), stderr));
}

void Log::report(const std::vector<std::string>& lines) const {
    std::string text;
    for (const std::string& line : lines) text += line_of("", line);
    static_cast<void>(std::fputs(text.c_str(), stderr));
}

}  // namespace weft::detail
