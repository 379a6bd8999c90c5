#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace weft::detail {

/// Owns objects and finds them by their field `index`, in memory that grows with their number and not with the indices.
/// Nothing is ever removed. It is on the path of every message, where `std::unordered_map` would divide.
template <class T>
class SparseTable {
public:
    /// The same one is often wanted again, and the processor then need not wait for the search.
    [[nodiscard]] T* find(std::uint32_t index) noexcept {
        if (last_ == nullptr || last_->index != index) last_ = slots_[slot_for(index)].get();
        return last_;
    }

    /// Its index must be new.
    T& add(std::unique_ptr<T> object) {
        if (++count_ > slots_.size() / 2) grow();
        return place(std::move(object));
    }

    /// `visit` must not add.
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
