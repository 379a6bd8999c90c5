#include "common/test_data.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace tool {

TestData::TestData(std::size_t size, bool verify)
    : size_(size), verify_(verify), memory_((size + windows) / 8 * 8 + 8) {
    std::uint64_t state = 1;
    for (std::size_t at = 0; at < memory_.size(); at += sizeof(state)) {
        state = (state ^ state >> 29U) * 0x9e3779b97f4a7c15U + 1;
        std::memcpy(&memory_[at], &state, sizeof(state));
    }
}

void TestData::check(const char* what, std::uint32_t source, std::uint64_t number, weft::Bytes received) const {
    const weft::Bytes expected = payload(source, number);
    if (received.size() == size_ && (size_ == 0 || std::memcmp(received.data(), expected.data(), size_) == 0)) return;
    const auto wrong = std::mismatch(received.begin(), received.end(), expected.begin(), expected.end()).first;
    throw std::runtime_error(fmt::format("{} {} from rank {} has {} bytes of {}, and is wrong from byte {}", what,
                                         number, source, received.size(), size_, wrong - received.begin()));
}

}  // namespace tool
