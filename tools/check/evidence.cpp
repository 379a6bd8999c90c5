#include "check/evidence.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

namespace tool::check {

void Evidence::record(Finding::Kind kind, std::string_view words) {
    const std::scoped_lock lock(mutex_);
    if (!finding_ || kind > finding_->kind) finding_ = {kind, decltype(Finding::words)(words)};
}

Finding Evidence::finding() const {
    const std::scoped_lock lock(mutex_);
    return finding_.value_or(Finding{});
}

void Evidence::expect(bool holds, std::string_view complaint) {
    if (!holds) record(Finding::Kind::mismatch, complaint);
}

void Evidence::expect_bytes(std::string_view what, weft::Bytes expected, weft::Bytes came) {
    if (came.size() != expected.size()) {
        expect(false, fmt::format("{}: expected {} bytes, got {}", what, expected.size(), came.size()));
        return;
    }
    if (came.empty() || std::memcmp(came.data(), expected.data(), came.size()) == 0) return;

    const auto first = static_cast<std::size_t>(std::ranges::mismatch(came, expected).in1 - came.begin());
    std::size_t wrong = 0;
    for (std::size_t at = first; at < came.size(); ++at) wrong += came[at] != expected[at] ? 1U : 0U;
    expect(false, fmt::format("{}: at offset {} expected 0x{:02x}, got 0x{:02x} ({} of {} bytes wrong)", what, first,
                              std::to_integer<unsigned>(expected[first]), std::to_integer<unsigned>(came[first]), wrong,
                              came.size()));
}

void Evidence::expect_untouched(std::string_view what, weft::Bytes memory) {
    expect_bytes(what, std::vector<std::byte>(memory.size()), memory);
}

void Evidence::expect_number(std::string_view what, std::optional<std::uint64_t> expected,
                             std::optional<std::uint64_t> came) {
    if (came == expected) return;
    const auto text = [](std::optional<std::uint64_t> number) -> std::string {
        if (!number) return "none";
        return *number < 10'000'000 ? std::to_string(*number) : fmt::format("{:#x}", *number);  // a count, or bits
    };
    expect(false, fmt::format("{}: expected {}, got {}", what, text(expected), text(came)));
}

void Evidence::expect_status(std::string_view what, weft::Code expected, const weft::Status& came) {
    if (came.code() == expected) return;
    record(came.failed() ? Finding::Kind::error : Finding::Kind::mismatch,
           fmt::format("{}: expected {}, got {}", what, weft::to_string(expected), came.message()));
}

}  // namespace tool::check
