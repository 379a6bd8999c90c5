#pragma once

#include "check/finding.hpp"

#include <weft/message.hpp>
#include <weft/status.hpp>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>

namespace tool::check {

/// Compares what came with what was expected, and keeps the first of the gravest findings. A mismatch throws nothing:
/// the rank stays in step with the others, which so need not wait for their deadline. Any thread may use it.
class Evidence {
public:
    void record(Finding::Kind kind, std::string_view words);
    [[nodiscard]] Finding finding() const;

    /// What a reader should know of a pass.
    void note(std::string_view words) { record(Finding::Kind::pass, words); }
    void skip(std::string_view lack) { record(Finding::Kind::skip, lack); }

    void expect(bool holds, std::string_view complaint);
    void expect_bytes(std::string_view what, weft::Bytes expected, weft::Bytes came);
    /// For memory that began as zeros.
    void expect_untouched(std::string_view what, weft::Bytes memory);
    void expect_number(std::string_view what, std::optional<std::uint64_t> expected, std::optional<std::uint64_t> came);
    void expect_status(std::string_view what, weft::Code expected, const weft::Status& came);

private:
    mutable std::mutex mutex_;
    std::optional<Finding> finding_;
};

}  // namespace tool::check
