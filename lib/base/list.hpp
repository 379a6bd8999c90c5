#pragma once

#include <cstddef>
#include <utility>

namespace weft::detail {

/// An intrusive singly linked queue, which never allocates and does not own its items. The link is the member `next`
/// unless another is named. With `next`, `T` may be incomplete where the list is declared.
template <class T, T* T::* Member = nullptr>
class List {
public:
    [[nodiscard]] bool empty() const noexcept { return front_ == nullptr; }
    [[nodiscard]] T* front() const noexcept { return front_; }
    [[nodiscard]] T* back() const noexcept { return back_; }

    /// Whether the item is in this list. No other list may use the same link.
    [[nodiscard]] bool contains(const T& item) const noexcept { return link(item) != nullptr || &item == back_; }

    void push_back(T& item) noexcept { insert_after(back_, item); }

    /// Inserts at the front if `previous` is null.
    void insert_after(T* previous, T& item) noexcept {
        link(item) = std::exchange(previous != nullptr ? link(*previous) : front_, &item);
        if (previous == back_) back_ = &item;
    }

    void add_once(T& item) noexcept {
        if (!contains(item)) push_back(item);
    }

    T& pop_front() noexcept {
        T& item = *front_;
        front_ = std::exchange(link(item), nullptr);
        if (front_ == nullptr) back_ = nullptr;
        return item;
    }

    /// Removes each item that is in the list now, and visits it. `visit` may add any item, including that one.
    template <class Visit>
    void drain(Visit visit) {
        for (const T* last = back_; last != nullptr;) {
            T& item = pop_front();
            if (&item == last) last = nullptr;
            visit(item);
        }
    }

    template <class Predicate>
    [[nodiscard]] T* find(Predicate predicate) const {
        T* item = front_;
        while (item != nullptr && !predicate(*item)) item = link(*item);
        return item;
    }

private:
    template <class Item>
    static auto& link(Item& item) noexcept {
        if constexpr (Member == nullptr) {
            return item.next;
        } else {
            return item.*Member;
        }
    }

    T* front_ = nullptr;
    T* back_ = nullptr;
};

}  // namespace weft::detail
