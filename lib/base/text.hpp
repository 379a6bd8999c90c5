#pragma once

#include <weft/peer.hpp>
#include <weft/status.hpp>

#include <chrono>
#include <cstddef>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace weft::detail {

template <class... Pieces>
std::string concat(const Pieces&... pieces) {
    std::ostringstream text;
    text.imbue(std::locale::classic());  // the host's locale would group the digits of sizes and ranks
    (text << ... << pieces);
    return text.str();
}

/// Builds a failure out of line, so that the paths that check for one stay small.
template <class... Pieces>
[[gnu::cold, gnu::noinline]] Status failure(Code code, const Pieces&... pieces) {
    return {code, concat(pieces...)};
}

template <class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Code code, const Pieces&... pieces) {
    throw Error(code, concat(pieces...));
}

inline std::string_view as_text(std::span<const std::byte> bytes) noexcept {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The bytes of a plain struct, for where they travel in a string.
template <class Struct>
std::string struct_as_text(const Struct& value) {
    return std::string(as_text(std::as_bytes(std::span(&value, 1))));
}

/// Escapes control characters, so that text from a user or a peer cannot forge a line or steer a terminal.
std::string printable(std::string_view text);
std::string quote(std::string_view text);

std::string lowercase(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
std::size_t edit_distance(std::string_view from, std::string_view to);

/// "rank 3", "rank 3 worker 1" or "connection 7".
std::string name_of(Peer peer);
std::string describe_errno(int error);

}  // namespace weft::detail
