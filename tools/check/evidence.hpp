#pragma once

#include "check/finding.hpp"

#include <weft/message.hpp>
#include <weft/status.hpp>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>

namespace tool::check {

/// Compares received data with what was expected, and keeps the first finding of the highest severity. A mismatch does
/// not throw, so the rank stays in step and the others need not wait for their deadline. Any thread may use it.
class Evidence {
public:
    void record(Finding::Kind kind, std::string_view words);
    [[nodiscard]] Finding finding() const;

    /// Adds a remark that is printed if the check passes.
    void note(std::string_view words) { record(Finding::Kind::pass, words); }
    void skip(std::string_view lack) { record(Finding::Kind::skip, lack); }

    void expect(bool holds, std::string_view complaint);
    void expect_bytes(std::string_view what, weft::Bytes expected, weft::Bytes came);
    /// Checks memory that was zeroed before the operation.
    void expect_untouched(std::string_view what, weft::Bytes memory);
    void expect_number(std::string_view what, std::optional<std::uint64_t> expected, std::optional<std::uint64_t> came);
    void expect_status(std::string_view what, weft::Code expected, const weft::Status& came);

private:
    mutable std::mutex mutex_;
    std::optional<Finding> finding_;
};

}  // namespace tool::check
