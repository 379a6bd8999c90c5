#pragma once

#include "engine/coll/records.hpp"

#include <weft/bytes.hpp>

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

namespace weft::detail {

/// A step that has arrived, or a fragment of one, or a probe.
struct StepArrival {
    wire::Kind kind = wire::coll::step;
    wire::coll::StepHeader header;
    Bytes data;  // or an RTS
    std::size_t offset = 0;
    std::size_t size = 0;  // of all its fragments
};

/// The steps and probes of a group that came before this member was ready for them.
class EarlySteps {
public:
    using Key = std::tuple<std::uint64_t, std::uint32_t, std::uint32_t>;  // call, member, label
    struct Entry {
        [[nodiscard]] Bytes data() const noexcept { return Bytes(memory).first(size); }

        wire::Kind kind = wire::coll::step;
        wire::coll::Signature signature;
        std::vector<std::byte> memory;
        std::size_t size = 0;
        std::size_t arrived = 0;
    };
    using Map = std::map<Key, Entry>;

    /// False if the arrival does not fit with what has come already.
    bool add(const Key& key, const StepArrival& arrival) {
        auto found = entries.find(key);
        if (found == entries.end()) found = create(key, arrival);
        Entry& entry = found->second;
        if (entry.kind != arrival.kind || entry.size != arrival.size ||
            arrival.data.size() > entry.size - entry.arrived)
            return false;
        std::ranges::copy(arrival.data, entry.memory.begin() + static_cast<std::ptrdiff_t>(arrival.offset));
        entry.arrived += arrival.data.size();
        return true;
    }

    /// Keeps a few entries to use again, so that a series of calls allocates nothing.
    Map::iterator erase(Map::iterator entry) {
        constexpr std::size_t most_spare_bytes = std::size_t{256} << 10U;
        constexpr std::size_t most_spare = 128;
        const auto next = std::next(entry);
        Map::node_type node = entries.extract(entry);
        if (spare_.size() < most_spare && spare_bytes_ + node.mapped().memory.size() <= most_spare_bytes) {
            spare_bytes_ += node.mapped().memory.size();
            spare_.push_back(std::move(node));
        }
        return next;
    }

    Map entries;

private:
    Map::iterator create(const Key& key, const StepArrival& arrival) {
        Map::iterator created;
        if (spare_.empty()) {
            created = entries.try_emplace(key).first;
        } else {
            spare_bytes_ -= spare_.back().mapped().memory.size();
            spare_.back().key() = key;
            created = entries.insert(entries.end(), std::move(spare_.back()));
            spare_.pop_back();
        }
        Entry& entry = created->second;
        entry.kind = arrival.kind;
        entry.signature = arrival.header.signature;
        entry.size = arrival.size;
        entry.arrived = 0;
        if (entry.memory.size() < arrival.size) entry.memory.resize(arrival.size);
        return created;
    }

    std::vector<Map::node_type> spare_;
    std::size_t spare_bytes_ = 0;
};

}  // namespace weft::detail
