#pragma once

#include <concepts>

namespace weft::detail {

/// Refers to a predicate for the length of a wait. Unlike `std::function` it never allocates.
class Condition {
public:
    template <std::predicate Predicate>
    explicit Condition(Predicate* predicate) noexcept
        : predicate_(predicate), test_([](void* erased) -> bool { return (*static_cast<Predicate*>(erased))(); }) {}

    bool operator()() const { return test_(predicate_); }

private:
    void* predicate_;
    bool (*test_)(void*);
};

}  // namespace weft::detail
