#pragma once

#include "support/job.hpp"
#include "support/pattern.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace test {

/// Numbered messages between all pairs of ranks. The size and bytes of each follow from its sender and number, so the
/// handler notices any that is lost, repeated, damaged or out of order.
class Streams {
public:
    using SizeOf = std::function<std::size_t(std::uint64_t number)>;
    static constexpr weft::Message<weft::Bytes> message{40};

    Streams(Member& member, SizeOf size_of)
        : member_(member), size_of_(std::move(size_of)), sent_(member.size), received_(member.size) {
        member.worker.on(message, [this](const weft::Delivery& delivery, weft::Bytes payload) {
            const std::uint32_t source = delivery.source().rank().value();
            const std::uint64_t number = received_[source]++;
            ++total_;
            EXPECT_EQ(payload.size(), size_of_(number));
            EXPECT(matches(payload, key(source, number)));
            EXPECT(is_aligned(payload.data()));
            if (also) also(delivery, number);
        });
    }

    static std::uint64_t key(std::uint32_t source, std::uint64_t number) { return number << 16U | source; }

    void send(weft::Rank to, std::uint64_t count = 1) {
        for (; count != 0; --count) {
            const std::uint64_t number = sent_[to.value()]++;
            member_.worker.send(to, message, pattern(size_of_(number), key(member_.rank, number)));
        }
    }

    // Read these only while no handler runs.
    [[nodiscard]] std::uint64_t from(std::uint32_t source) const { return received_[source]; }
    [[nodiscard]] std::uint64_t total() const { return total_; }

    void await(std::uint64_t total) {
        member_.until([&] { return total_ >= total; });
    }

    std::function<void(const weft::Delivery&, std::uint64_t number)> also;

private:
    Member& member_;
    SizeOf size_of_;
    std::vector<std::uint64_t> sent_;
    std::vector<std::uint64_t> received_;
    std::uint64_t total_ = 0;
};

inline Streams::SizeOf cycle(std::vector<std::size_t> sizes) {
    return [sizes = std::move(sizes)](std::uint64_t number) { return sizes[number % sizes.size()]; };
}

}  // namespace test
