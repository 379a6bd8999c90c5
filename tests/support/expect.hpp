#pragma once

#include "base/text.hpp"
#include "support/catch.hpp"

#include <stdexcept>
#include <string>
#include <utility>

// Assertions for any thread. They throw, and run_job() reports the exception.
namespace test {

inline void expect(bool holds, const char* what, const char* file, int line) {
    if (!holds) throw std::logic_error(weft::detail::concat(file, ':', line, ": expected ", what));
}

template <class Left, class Right>
void expect_equal(const Left& left, const Right& right, const char* what, const char* file, int line) {
    bool equal = false;
    if constexpr (std::is_integral_v<Left> && std::is_integral_v<Right>) {
        equal = std::cmp_equal(left, right);
    } else {
        equal = left == right;
    }
    if (!equal) expect(false, weft::detail::concat(what, ", but ", left, " != ", right).c_str(), file, line);
}

inline void expect_contains(const std::string& text, std::string_view part, const char* file, int line) {
    expect(contains(text, part), weft::detail::concat('"', part, "\" in \"", text, '"').c_str(), file, line);
}

}  // namespace test

#define EXPECT(...) test::expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define EXPECT_EQ(left, right) test::expect_equal(left, right, #left " == " #right, __FILE__, __LINE__)
#define EXPECT_CONTAINS(text, part) test::expect_contains(std::string(text), part, __FILE__, __LINE__)
#define EXPECT_ERROR(call, part) EXPECT_CONTAINS(test::error_of([&] { static_cast<void>(call); }), part)
