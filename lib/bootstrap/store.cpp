#include "bootstrap/store.hpp"

#include "base/text.hpp"
#include "wire/codec.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

/// The 16 bits before each run are its length above its kind. Only a literal run has bytes after them.
enum class RunKind : std::uint8_t { literal, zeros, repeated };
constexpr unsigned run_kind_bits = 2;
constexpr std::size_t longest_run = (1U << (16 - run_kind_bits)) - 1;
constexpr std::size_t shortest_run = 5;  // a shorter one saves less than the two headers that it costs

}  // namespace

std::vector<std::byte> compress_pieces(std::span<const std::byte> pieces, std::size_t piece_size) {
    std::vector<std::byte> compressed;
    const auto add = [&](RunKind kind, std::size_t length) {
        const auto header = static_cast<std::uint16_t>(length << run_kind_bits | static_cast<std::size_t>(kind));
        std::ranges::copy(wire::bytes_of(header), std::back_inserter(compressed));
    };
    const auto run_at = [&](std::size_t at) {
        const auto rest = pieces.subspan(at, std::min(pieces.size() - at, longest_run));
        const auto zeros =
            std::ranges::find_if(rest, [](std::byte byte) { return byte != std::byte(); }) - rest.begin();
        const auto repeated =
            at < piece_size ? 0 : std::ranges::mismatch(rest, pieces.subspan(at - piece_size)).in1 - rest.begin();
        return std::pair(zeros >= repeated ? RunKind::zeros : RunKind::repeated,
                         static_cast<std::size_t>(std::max(zeros, repeated)));
    };
    for (std::size_t at = 0; at < pieces.size();) {
        if (const auto [kind, length] = run_at(at); length >= shortest_run) {
            add(kind, length);
            at += length;
            continue;
        }
        const std::size_t start = at++;
        while (at < pieces.size() && at - start < longest_run && run_at(at).second < shortest_run) ++at;
        add(RunKind::literal, at - start);
        std::ranges::copy(pieces.subspan(start, at - start), std::back_inserter(compressed));
    }
    return compressed;
}

bool expand_pieces(std::span<const std::byte> compressed, std::size_t piece_size, std::span<std::byte> pieces) {
    std::size_t at = 0;
    while (const std::optional<std::uint16_t> header = wire::take<std::uint16_t>(compressed)) {
        const auto kind = static_cast<RunKind>(*header % (1U << run_kind_bits));
        const std::size_t length = *header >> run_kind_bits;
        if (length > pieces.size() - at) return false;
        if (kind == RunKind::literal && length <= compressed.size()) {
            std::ranges::copy(compressed.first(length), pieces.subspan(at).begin());
            compressed = compressed.subspan(length);
        } else if (kind == RunKind::zeros) {
            std::ranges::fill(pieces.subspan(at, length), std::byte());
        } else if (kind == RunKind::repeated && at >= piece_size) {
            for (std::size_t to = at; to < at + length; ++to) pieces[to] = pieces[to - piece_size];
        } else {
            return false;
        }
        at += length;
    }
    return compressed.empty() && at == pieces.size();
}

void StoreSession::allgather(std::span<const std::byte> mine, std::span<std::byte> all, const Reminder& reminder) {
    if (mine.empty()) return;
    const std::uint32_t round = rounds_++;
    const auto key_of = [&](const char* kind, std::uint32_t owner) { return concat("weft.", round, kind, owner); };
    const auto pieces = [&](std::uint32_t first, std::uint32_t most) {
        return all.subspan(first * mine.size(), std::min(most, size() - first) * mine.size());
    };
    const auto read = [&](const char* kind, std::uint32_t owner, std::span<std::byte> into) {
        if (!expand_pieces(get(owner, key_of(kind, owner), 2 * into.size() + 2), mine.size(), into)) {
            fail(Code::launch_failed, "the launcher returned damaged data");
        }
    };

    const std::uint32_t own = rank().value();
    put(key_of(".rank.", own), compress_pieces(mine, mine.size()));
    fence(reminder);
    if (own % ranks_in_block == 0) {
        for (std::uint32_t other = own; other < std::min(own + ranks_in_block, size()); ++other)
            read(".rank.", other, pieces(other, 1));
        put(key_of(".block.", own), compress_pieces(pieces(own, ranks_in_block), mine.size()));
    }
    fence(reminder);
    for (std::uint32_t first = 0; first < size(); first += ranks_in_block) {
        if (first != own) read(".block.", first, pieces(first, ranks_in_block));
    }
}

}  // namespace weft::detail
