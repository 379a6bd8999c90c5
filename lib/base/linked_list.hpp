#pragma once

#include <cstddef>

namespace weft::detail {

/// The links of an item in a `LinkedList`. An item derives from one node for each list that it can be in at once, and
/// `Tag` tells those nodes apart. An item that is destroyed leaves its lists.
template <class Tag>
class ListNode {
public:
    ListNode() noexcept = default;  // NOLINT(bugprone-crtp-constructor-accessibility): `Tag` is only a name
    ~ListNode() { unlink(); }
    ListNode(const ListNode&) = delete;
    ListNode& operator=(const ListNode&) = delete;

private:
    template <class, class>
    friend class LinkedList;

    void unlink() noexcept {
        if (next_ != nullptr) detach();
    }

    // Loops that take a list's first item use this. GCC 12 at -O3 splits such a loop wrongly on the test in `unlink`,
    // and it then never ends.
    void detach() noexcept {
        previous_->next_ = next_;
        next_->previous_ = previous_;
        next_ = nullptr;
    }

    ListNode* previous_ = nullptr;
    ListNode* next_ = nullptr;  // null while it is in no list
};

/// An intrusive, doubly linked list: it never allocates, does not own its items, and removes any in constant time.
template <class T, class Tag = T>
class LinkedList {
    using Node = ListNode<Tag>;

public:
    class Iterator {
    public:
        explicit Iterator(Node* node) noexcept : node_(node) {}
        T& operator*() const noexcept { return static_cast<T&>(*node_); }
        void operator++() noexcept { node_ = node_->next_; }
        bool operator==(const Iterator&) const noexcept = default;

    private:
        Node* node_;
    };

    LinkedList() noexcept { head_.previous_ = head_.next_ = &head_; }
    ~LinkedList() {
        while (!empty()) head_.next_->detach();
    }
    LinkedList(const LinkedList&) = delete;
    LinkedList& operator=(const LinkedList&) = delete;

    [[nodiscard]] bool empty() const noexcept { return head_.next_ == &head_; }
    [[nodiscard]] T& front() const noexcept { return *begin(); }
    [[nodiscard]] T& back() const noexcept { return *Iterator(head_.previous_); }
    [[nodiscard]] Iterator begin() const noexcept { return Iterator(head_.next_); }
    [[nodiscard]] Iterator end() const noexcept { return Iterator(head_.next_->previous_); }

    /// Whether the item is in any list that has this tag.
    [[nodiscard]] static bool is_linked(const Node& item) noexcept { return item.next_ != nullptr; }
    static void remove(Node& item) noexcept { item.unlink(); }

    /// Moves the item here from whichever list with this tag it is in.
    void push_back(Node& item) noexcept {
        item.unlink();
        item.previous_ = head_.previous_;
        item.next_ = &head_;
        head_.previous_->next_ = &item;
        head_.previous_ = &item;
    }

    void add_once(Node& item) noexcept {
        if (!is_linked(item)) push_back(item);
    }

    T& pop_front() noexcept {
        T& item = front();
        head_.next_->detach();
        return item;
    }

    template <class Predicate>
    [[nodiscard]] bool any_of(Predicate predicate) const {
        Iterator item = begin();
        while (item != end() && !predicate(*item)) ++item;
        return item != end();
    }

    /// Takes out each item that is in the list now, and visits it. `visit` may add or destroy any item.
    template <class Visit>
    void drain(Visit visit) {
        if (empty()) return;
        Node end;
        push_back(end);
        while (head_.next_ != &end) visit(pop_front());
    }

private:
    Node head_;
};

}  // namespace weft::detail
