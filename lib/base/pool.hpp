#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace weft::detail {

/// Objects at fixed addresses, each with an id that a peer may quote back. An id is a slot's generation above its
/// index. It is never 0 and never repeats, because a slot whose generation has run out is not used again.
///
/// The pool grows to the most objects that were ever in use, so its user must bound that. `T` has a field `id`.
template <class T, class Generation = std::uint32_t>
class Pool {
public:
    template <class... Arguments>
    T& create(Arguments&&... arguments) {
        if (free_.empty()) grow();
        const std::uint32_t index = free_.back();
        Slot& slot = *slots_[index];
        T& object = slot.object.emplace(std::forward<Arguments>(arguments)...);
        free_.pop_back();
        ++size_;
        object.id = std::uint64_t{++slot.generation} << index_bits | index;
        return object;
    }

    void destroy(T& object) {
        const auto index = static_cast<std::uint32_t>(object.id);
        Slot& slot = *slots_[index];
        slot.object.reset();
        --size_;
        if (slot.generation != std::numeric_limits<Generation>::max()) free_.push_back(index);
    }

    [[nodiscard]] T* find(std::uint64_t id) noexcept {
        T* const object = at(static_cast<std::uint32_t>(id));
        return object != nullptr && object->id == id ? object : nullptr;
    }

    /// The object must exist.
    [[nodiscard]] T& get(std::uint64_t id) noexcept {
        return *slots_[static_cast<std::uint32_t>(id)]->object;  // NOLINT(bugprone-unchecked-optional-access)
    }

    /// The low half of an id names an object too, but only while that lives.
    [[nodiscard]] T* at(std::uint32_t index) noexcept {
        return index < slots_.size() && slots_[index]->object ? &*slots_[index]->object : nullptr;
    }

    /// `visit` may create and destroy any object.
    template <class Visit>
    void for_each(Visit visit) {
        for (std::uint32_t index = 0; index < slots_.size(); ++index) {
            if (T* const object = at(index)) visit(*object);
        }
    }

    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] bool empty() const noexcept { return size() == 0; }

    void reserve(std::size_t count) {
        while (slots_.size() < count) grow();
    }

private:
    static constexpr int index_bits = 32;

    struct Slot {
        std::optional<T> object;
        Generation generation = 0;
    };

    [[gnu::noinline]] void grow() {
        slots_.push_back(std::make_unique<Slot>());
        free_.push_back(static_cast<std::uint32_t>(slots_.size() - 1));
    }

    std::vector<std::unique_ptr<Slot>> slots_;
    std::vector<std::uint32_t> free_;
    std::size_t size_ = 0;
};

}  // namespace weft::detail
