#include "base/text.hpp"

#include <algorithm>
#include <numeric>
#include <system_error>
#include <utility>

namespace weft::detail {

std::string printable(std::string_view text) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string result;
    for (const char character : text) {
        const auto byte = static_cast<unsigned char>(character);
        if (byte < 0x20 || byte == 0x7f) {
            result += {'\\', 'x', digits[byte >> 4U], digits[byte & 0xfU]};
        } else {
            result += character;
        }
    }
    return result;
}

std::string quote(std::string_view text) {
    return '"' + printable(text) + '"';
}

std::string lowercase(std::string_view text) {
    std::string result(text);
    for (char& character : result) {
        if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
    }
    return result;
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n\v\f";
    const std::size_t first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> pieces;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find(separator), text.size());
        if (end != 0) pieces.emplace_back(text.substr(0, end));
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
    std::string result;
    for (const std::string& piece : pieces) {
        if (&piece != pieces.data()) result += separator;
        result += piece;
    }
    return result;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char character : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t column = 1; column < row.size(); ++column) {
            const std::size_t replace = diagonal + (character == to[column - 1] ? 0 : 1);
            diagonal = std::exchange(row[column], std::min({replace, row[column] + 1, row[column - 1] + 1}));
        }
    }
    return row.back();
}

std::string name_of(Peer peer) {
    if (peer.is_connection()) return concat("connection ", peer.rank().value() & ~(1U << 31U));
    if (peer.worker() == 0) return concat("rank ", peer.rank().value());
    return concat("rank ", peer.rank().value(), " worker ", peer.worker());
}

std::string describe_errno(int error) {
    return std::generic_category().message(error);
}

}  // namespace weft::detail
