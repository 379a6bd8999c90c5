#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tool::check {

/// Text of a fixed size, so that ranks can gather it. What does not fit is cut off.
template <std::size_t Size>
class Words {
public:
    Words() noexcept = default;
    explicit Words(std::string_view text) { text.copy(letters_.data(), Size); }

    [[nodiscard]] std::string text() const {
        return {letters_.begin(), std::find(letters_.begin(), letters_.end(), '\0')};
    }

private:
    std::array<char, Size> letters_ = {};
};

/// What one rank saw in a check.
struct Finding {
    /// One rank's failure makes others fail too. Later values are more likely to be the root cause.
    enum class Kind : std::uint32_t { pass, skip, unclosed, overdue, error, mismatch };

    [[nodiscard]] bool failed() const noexcept { return kind > Kind::skip; }

    Kind kind = Kind::pass;
    Words<508> words = {};
};

enum class Result : std::uint8_t { pass, fail, skip };

/// How a check came out for the whole job.
struct Outcome {
    Result result = Result::pass;
    std::string detail;
};

/// `findings` are by rank. A failure quotes the few ranks that are nearest to its cause.
Outcome judge(std::span<const Finding> findings);

}  // namespace tool::check
