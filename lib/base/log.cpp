#include "base/log.hpp"

#include <cstdio>

namespace weft::detail {

void Log::write(std::string_view severity, std::string_view text) const {
    const std::string line = concat("weft[", rank_.value(), "]: ", severity, printable(text), '\n');
    static_cast<void>(std::fputs(line.c_str(), stderr));
}

}  // namespace weft::detail
