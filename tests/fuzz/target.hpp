#pragma once

#include "wire/codec.hpp"

#include <weft/message.hpp>
#include <weft/status.hpp>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

// Each fuzzer defines these two functions, and is linked with libFuzzer or else with mutate.cpp.
namespace fuzz {

/// Any `weft::Error` is a fine answer to bad bytes. Anything else that goes wrong must end the process.
void run(weft::Bytes input);
/// Inputs that are good, to start from.
std::vector<std::string> seeds();

inline void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "expected: %s\n", what);
    std::abort();
}

/// Zeros once the input has run out.
template <weft::wire::Plain T>
T take(weft::Bytes& input) {
    const std::optional<T> value = weft::wire::take<T>(input);
    if (!value) input = {};
    return value.value_or(T{});
}

inline weft::Bytes take_bytes(weft::Bytes& input, std::size_t size) {
    const weft::Bytes bytes = input.first(std::min(size, input.size()));
    input = input.subspan(bytes.size());
    return bytes;
}

template <class Call>
void allow_errors(Call call) {
    try {
        call();
    } catch (const weft::Error& error) {
        for (const char letter : std::string_view(error.what())) {
            require(static_cast<unsigned char>(letter) >= ' ', "no control character in an error");
        }
    }
}

}  // namespace fuzz
