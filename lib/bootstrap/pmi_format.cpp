#include "bootstrap/pmi_format.hpp"

#include "base/text.hpp"
#include "wire/codec.hpp"

#include <algorithm>
#include <cstdint>

namespace weft::detail::pmi {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";

}  // namespace

std::optional<Reply> parse_reply(std::string_view line) {
    // Flux names its store in UTF-8.
    const auto is_control = [](unsigned char character) { return character < ' ' || character == 0x7f; };
    if (line.size() > longest_reply || !line.starts_with("cmd=") || std::ranges::any_of(line, is_control)) {
        return std::nullopt;
    }
    Reply reply;
    for (const std::string& field : split(line, ' ')) {
        const std::size_t equals = field.find('=');
        if (equals == 0 || equals == std::string::npos || reply.size() == most_fields) return std::nullopt;
        if (!reply.emplace(field.substr(0, equals), field.substr(equals + 1)).second) return std::nullopt;
    }
    return reply;
}

std::string to_hex(std::span<const std::byte> bytes) {
    std::string text;
    for (const std::byte byte : bytes) {
        text += hex_digits[std::to_integer<std::size_t>(byte) / 16];
        text += hex_digits[std::to_integer<std::size_t>(byte) % 16];
    }
    return text;
}

std::optional<std::vector<std::byte>> from_hex(std::string_view text) {
    if (text.size() % 2 != 0 || text.find_first_not_of(hex_digits) != std::string_view::npos) return std::nullopt;
    std::vector<std::byte> bytes;
    for (std::size_t at = 0; at < text.size(); at += 2) {
        bytes.push_back(static_cast<std::byte>(hex_digits.find(text[at]) * 16 + hex_digits.find(text[at + 1])));
    }
    return bytes;
}

std::vector<std::byte> fold_runs(std::span<const std::byte> all, std::size_t piece_size) {
    std::vector<std::byte> folded;
    while (piece_size != 0 && all.size() >= piece_size) {
        const auto piece = all.first(piece_size);
        std::uint32_t length = 0;
        for (; all.size() >= piece_size && std::ranges::equal(all.first(piece_size), piece); ++length) {
            all = all.subspan(piece_size);
        }
        for (const auto part : {wire::bytes_of(length), piece}) folded.insert(folded.end(), part.begin(), part.end());
    }
    return folded;
}

bool unfold_runs(std::span<const std::byte> folded, std::size_t piece_size, std::span<std::byte> all) {
    while (piece_size != 0 && !folded.empty()) {
        const std::optional<std::uint32_t> length = wire::take<std::uint32_t>(folded);
        if (!length || folded.size() < piece_size || *length > all.size() / piece_size) return false;
        for (std::uint32_t copy = 0; copy < *length; ++copy) {
            std::ranges::copy(folded.first(piece_size), all.begin());
            all = all.subspan(piece_size);
        }
        folded = folded.subspan(piece_size);
    }
    return folded.empty() && all.empty();
}

}  // namespace weft::detail::pmi
