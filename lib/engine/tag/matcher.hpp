#pragma once

#include "base/linked_list.hpp"
#include "engine/core/groups.hpp"
#include "transport/transport.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory_resource>
#include <unordered_map>
#include <vector>

namespace weft::detail {

/// The messages that a receive takes. With a source and nothing ignored, it describes one message.
struct Pattern {
    static constexpr PeerIndex any_source = std::numeric_limits<PeerIndex>::max();
    static constexpr std::uint64_t any_tag = std::numeric_limits<std::uint64_t>::max();

    /// The pattern that takes this message and ignores these things.
    [[nodiscard]] Pattern widened(std::uint64_t ignored, bool from_any) const noexcept {
        return {tag & ~ignored, ignored, from_any ? any_source : source, group};
    }
    [[nodiscard]] bool takes(const Pattern& message) const noexcept {
        return (message.tag & ~ignore) == tag && group == message.group &&
               (source == message.source || source == any_source);
    }
    bool operator==(const Pattern&) const noexcept = default;

    std::uint64_t tag = 0;  // its ignored bits are 0
    std::uint64_t ignore = 0;
    PeerIndex source = 0;
    GroupId group = 0;
};

/// Queues of items by pattern. An item holds its own links, one pair for each queue that it is in.
template <class T>
class PatternQueues {
public:
    struct Links {
        T* previous = nullptr;
        T* next = nullptr;
    };

    [[nodiscard]] bool empty() const noexcept { return queues_.empty(); }

    [[nodiscard]] T* front(const Pattern& pattern) const noexcept {
        const auto found = queues_.find(pattern);
        return found != queues_.end() ? found->second.next : nullptr;
    }

    void push_back(const Pattern& pattern, T& item, std::size_t pair) {
        Links& ends = queues_[pattern];
        item.links[pair] = {ends.previous, nullptr};
        (ends.previous != nullptr ? ends.previous->links[pair] : ends).next = &item;
        ends.previous = &item;
    }

    void remove(const Pattern& pattern, T& item, std::size_t pair) noexcept {
        const auto found = queues_.find(pattern);
        const Links links = item.links[pair];
        (links.previous != nullptr ? links.previous->links[pair] : found->second).next = links.next;
        (links.next != nullptr ? links.next->links[pair] : found->second).previous = links.previous;
        if (found->second.next == nullptr) queues_.erase(found);
    }

private:
    struct Hash {
        std::size_t operator()(const Pattern& pattern) const noexcept {
            const std::uint64_t rest = std::uint64_t{pattern.source} << 16U | pattern.group;
            return pattern.tag + (pattern.ignore ^ rest) * 0x9e3779b97f4a7c15U;
        }
    };

    std::pmr::unsynchronized_pool_resource nodes_;
    std::pmr::unordered_map<Pattern, Links, Hash> queues_{&nodes_};  // `next` is the front, and `previous` the back
};

struct PostedEntry : ListNode<PostedEntry> {
    Pattern pattern;
    std::uint64_t sequence = 0;
    std::array<PatternQueues<PostedEntry>::Links, 1> links = {};
};

struct UnexpectedEntry : ListNode<UnexpectedEntry> {
    Pattern pattern;
    std::array<PatternQueues<UnexpectedEntry>::Links, 4> links = {};
};

/// The matching engine: the queue of posted receives and the queue of unexpected messages. It owns neither.
///
/// Most programs receive in about the order of sending, so new entries wait in a plain list. Only when a search would
/// walk far along that are they moved to hash tables. There an arrival costs one lookup for each different ignore mask
/// among the posted receives. A receive costs one lookup if it ignores all of the tag or none; otherwise it walks the
/// unexpected messages of its source.
class Matcher {
public:
    void add(PostedEntry& receive) noexcept { new_posted_.push_back(receive); }
    void remove(PostedEntry& receive) noexcept {
        LinkedList<PostedEntry>::is_linked(receive) ? LinkedList<PostedEntry>::remove(receive) : remove_hashed(receive);
    }
    [[nodiscard]] PostedEntry* receive_for(const Pattern& message) {
        return earliest(new_posted_, !masks_.empty(), message,
                        [&](const PostedEntry& each) { return each.pattern.takes(message); });
    }

    void add(UnexpectedEntry& message) noexcept { new_unexpected_.push_back(message); }
    void remove(UnexpectedEntry& message) noexcept {
        LinkedList<UnexpectedEntry>::is_linked(message) ? LinkedList<UnexpectedEntry>::remove(message)
                                                        : remove_hashed(message);
    }
    [[nodiscard]] UnexpectedEntry* message_for(const Pattern& receive) {
        return earliest(new_unexpected_, !unexpected_.empty(), receive,
                        [&](const UnexpectedEntry& each) { return receive.takes(each.pattern); });
    }

private:
    // Every hashed entry is older than those in the list.
    template <class Entry, class Fits>
    Entry* earliest(LinkedList<Entry>& list, bool has_hashed, const Pattern& pattern, Fits fits) {
        constexpr unsigned longest_walk = 16;
        if (Entry* const hashed = has_hashed ? find_hashed(list, pattern) : nullptr) return hashed;
        unsigned walked = 0;
        for (Entry& entry : list) {
            if (fits(entry)) return &entry;
            if (++walked == longest_walk) break;
        }
        if (walked != longest_walk) return nullptr;
        while (!list.empty()) add_hashed(list.pop_front());
        return find_hashed(list, pattern);
    }

    void add_hashed(PostedEntry& receive);
    void remove_hashed(PostedEntry& receive) noexcept;
    [[nodiscard]] PostedEntry* find_hashed(const LinkedList<PostedEntry>& /*kind*/,
                                           const Pattern& message) const noexcept;
    void add_hashed(UnexpectedEntry& message);
    void remove_hashed(UnexpectedEntry& message) noexcept;
    [[nodiscard]] UnexpectedEntry* find_hashed(const LinkedList<UnexpectedEntry>& /*kind*/,
                                               const Pattern& receive) const noexcept;

    struct Mask {
        std::uint64_t ignore = 0;
        bool from_any = false;
        std::size_t receives = 0;
    };

    std::vector<Mask>::iterator mask_of(const Pattern& pattern) noexcept;

    LinkedList<PostedEntry> new_posted_;
    LinkedList<UnexpectedEntry> new_unexpected_;
    PatternQueues<PostedEntry> posted_;
    std::vector<Mask> masks_;
    std::uint64_t sequence_ = 0;
    PatternQueues<UnexpectedEntry> unexpected_;
};

}  // namespace weft::detail
