#include "engine/tag/matcher.hpp"

#include "support/property.hpp"

#include <algorithm>
#include <list>
#include <random>

using namespace weft::detail;

namespace {

bool takes(const Pattern& receive, const Pattern& message) {
    return receive.group == message.group && (message.tag & ~receive.ignore) == receive.tag &&
           (receive.source == Pattern::any_source || receive.source == message.source);
}

/// Checks the matcher's answer against the first of `others` that `fits`, and then pairs the two or keeps the new one.
template <class Other, class Fits, class Keep>
void pair_or_keep(Matcher& matcher, std::list<Other>& others, Other* answer, Fits fits, Keep keep) {
    const auto first = std::find_if(others.begin(), others.end(), fits);
    RC_ASSERT(answer == (first != others.end() ? &*first : nullptr));
    if (answer == nullptr) {
        keep();
    } else {
        matcher.remove(*answer);
        others.erase(first);
    }
}

}  // namespace

TEST_CASE("the matcher pairs what a walk through two lists would") {
    test::check_property([](std::uint64_t seed) {
        std::mt19937_64 random(seed);
        Matcher matcher;
        std::list<PostedEntry> posted;
        std::list<UnexpectedEntry> unexpected;
        for (int step = 0; step < 400; ++step) {
            const Pattern message{random() % 8, 0, static_cast<PeerIndex>(random() % 3),
                                  static_cast<GroupId>(random() % 2)};
            const std::array<std::uint64_t, 5> masks{0, 0, 1, 6, Pattern::any_tag};
            const Pattern receive = message.widened(masks[random() % masks.size()], random() % 3 == 0);
            if (random() % 16 == 0 && !posted.empty()) {
                const auto cancelled = std::next(posted.begin(), static_cast<long>(random() % posted.size()));
                matcher.remove(*cancelled);
                posted.erase(cancelled);
            } else if (random() % 2 == 0) {
                pair_or_keep(
                    matcher, posted, matcher.receive_for(message),
                    [&](const PostedEntry& each) { return takes(each.pattern, message); },
                    [&] {
                        unexpected.emplace_back().pattern = message;
                        matcher.add(unexpected.back());
                    });
            } else {
                pair_or_keep(
                    matcher, unexpected, matcher.message_for(receive),
                    [&](const UnexpectedEntry& each) { return takes(receive, each.pattern); },
                    [&] {
                        posted.emplace_back().pattern = receive;
                        matcher.add(posted.back());
                    });
            }
        }
    });
}
