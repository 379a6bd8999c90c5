#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace weft::detail {

/// A hash table that owns objects and finds them by their field `index`. Its memory grows with their number, not with
/// the indices, and nothing is ever removed. Every message looks it up, where `std::unordered_map` would cost a
/// division.
template <class T>
class SparseTable {
public:
    /// Checks the last result first: the same object is often wanted again, and the CPU then need not wait for the
    /// search.
    [[nodiscard, gnu::always_inline]] T* find(std::uint32_t index) noexcept {
        if (last_ != nullptr && last_->index == index) [[likely]] {
            return last_;
        }
        return last_ = slots_[slot_for(index)].get();
    }

    /// The object's index must not be in the table yet.
    T& add(std::unique_ptr<T> object) {
        if (++count_ > slots_.size() / 2) grow();
        return place(std::move(object));
    }

    /// `visit` must not add objects.
    template <class Visit>
    void for_each(Visit visit) const {
        for (const std::unique_ptr<T>& object : slots_) {
            if (object) visit(*object);
        }
    }

private:
    [[nodiscard]] std::size_t slot_for(std::uint32_t index) const noexcept {
        std::size_t slot = index * 0x9e3779b9U >> shift_;
        while (slots_[slot] && slots_[slot]->index != index) slot = (slot + 1) & (slots_.size() - 1);
        return slot;
    }

    T& place(std::unique_ptr<T> object) noexcept {
        std::unique_ptr<T>& slot = slots_[slot_for(object->index)];
        slot = std::move(object);
        return *slot;
    }

    void grow() {
        auto old = std::exchange(slots_, std::vector<std::unique_ptr<T>>(2 * slots_.size()));
        --shift_;
        for (std::unique_ptr<T>& object : old) {
            if (object) place(std::move(object));
        }
    }

    unsigned shift_ = 28;
    std::vector<std::unique_ptr<T>> slots_ = std::vector<std::unique_ptr<T>>(std::size_t{1} << (32 - shift_));
    std::size_t count_ = 0;
    T* last_ = nullptr;
};

}  // namespace weft::detail
