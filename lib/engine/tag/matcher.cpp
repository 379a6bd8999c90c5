#include "engine/tag/matcher.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

// An unexpected message is in four queues: with and without its source, and with and without its tag.
constexpr std::size_t without_source = 1;
constexpr std::size_t without_tag = 2;

Pattern queue_of(const Pattern& message, std::size_t pair) noexcept {
    return message.widened((pair & without_tag) != 0 ? Pattern::any_tag : 0, (pair & without_source) != 0);
}

}  // namespace

std::vector<Matcher::Mask>::iterator Matcher::mask_of(const Pattern& pattern) noexcept {
    return std::find_if(masks_.begin(), masks_.end(), [&](const Mask& mask) {
        return mask.ignore == pattern.ignore && mask.from_any == (pattern.source == Pattern::any_source);
    });
}

[[gnu::noinline]] void Matcher::add_hashed(PostedEntry& receive) {
    const Pattern& pattern = receive.pattern;
    auto mask = mask_of(pattern);
    if (mask == masks_.end()) mask = masks_.insert(mask, {pattern.ignore, pattern.source == Pattern::any_source});
    ++mask->receives;
    receive.sequence = sequence_++;
    posted_.push_back(pattern, receive, 0);
}

[[gnu::noinline]] void Matcher::remove_hashed(PostedEntry& receive) noexcept {
    posted_.remove(receive.pattern, receive, 0);
    if (const auto mask = mask_of(receive.pattern); --mask->receives == 0) masks_.erase(mask);
}

[[gnu::noinline]] PostedEntry* Matcher::find_hashed(const LinkedList<PostedEntry>& /*kind*/,
                                                    const Pattern& message) const noexcept {
    PostedEntry* earliest = nullptr;
    for (const Mask& mask : masks_) {
        PostedEntry* const first = posted_.front(message.widened(mask.ignore, mask.from_any));
        if (first != nullptr && (earliest == nullptr || first->sequence < earliest->sequence)) earliest = first;
    }
    return earliest;
}

[[gnu::noinline]] void Matcher::add_hashed(UnexpectedEntry& message) {
    for (std::size_t pair = 0; pair < message.links.size(); ++pair) {
        unexpected_.push_back(queue_of(message.pattern, pair), message, pair);
    }
}

[[gnu::noinline]] void Matcher::remove_hashed(UnexpectedEntry& message) noexcept {
    for (std::size_t pair = 0; pair < message.links.size(); ++pair) {
        unexpected_.remove(queue_of(message.pattern, pair), message, pair);
    }
}

[[gnu::noinline]] UnexpectedEntry* Matcher::find_hashed(const LinkedList<UnexpectedEntry>& /*kind*/,
                                                        const Pattern& receive) const noexcept {
    const std::size_t pair =
        (receive.source == Pattern::any_source ? without_source : 0) | (receive.ignore != 0 ? without_tag : 0);
    UnexpectedEntry* message = unexpected_.front(queue_of(receive, pair));
    while (message != nullptr && (message->pattern.tag & ~receive.ignore) != receive.tag) {
        message = message->links[pair].next;
    }
    return message;
}

}  // namespace weft::detail
