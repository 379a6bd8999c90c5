// A hash table that is spread over the ranks, written as a library would be: it has a group of its own, so its ids
// cannot collide with the program's. Writes are messages, and reads are calls, of which many are on their way at once.
//
//     weft-run -n 3 hashtable --keys 100000

#include "program.hpp"

#include <weft/runtime.hpp>

#include <cinttypes>
#include <optional>
#include <unordered_map>
#include <vector>

namespace {

class HashTable {
public:
    using Key = std::uint64_t;
    using Value = std::uint64_t;

    /// Collective. Before it is destroyed, the job must quiesce.
    explicit HashTable(weft::Group& parent) : group_(parent.split(0)) {
        group_->on(store, [this](weft::Peer /*source*/, const Entry& entry) { part_[entry.key] = entry.value; });
        group_->on(remove, [this](weft::Peer /*source*/, Key key) { part_.erase(key); });
        group_->on(look_up, [this](weft::Peer /*source*/, Key key) {
            const auto found = part_.find(key);
            return found != part_.end() ? std::optional(found->second) : std::nullopt;
        });
    }

    // Messages and calls to one peer keep their order, so a rank reads its own writes without waiting for them.
    void set(Key key, Value value) { group_->send(owner_of(key), store, {key, value}); }
    void erase(Key key) { group_->send(owner_of(key), remove, key); }
    std::optional<Value> find(Key key) { return group_->call(owner_of(key), look_up, key); }

    std::vector<std::optional<Value>> find_all(std::span<const Key> keys) {
        std::vector<std::optional<Value>> values(keys.size());
        weft::Counter answered;
        for (std::size_t at = 0; at < keys.size(); ++at) {
            group_->call(owner_of(keys[at]), look_up, keys[at], {.result = &values[at], .completion = answered});
        }
        group_->worker().wait(answered, keys.size());
        return values;
    }

    /// Collective.
    std::uint64_t size() { return group_->sum(part_.size()); }

private:
    struct Entry {
        Key key;
        Value value;
    };
    static constexpr weft::Message<Entry> store{1};
    static constexpr weft::Message<Key> remove{2};
    static constexpr weft::Call<Key, std::optional<Value>> look_up{3};

    weft::Peer owner_of(Key key) const {
        return group_->member(static_cast<std::uint32_t>(example::scramble(key) % group_->size()));
    }

    std::unordered_map<Key, Value> part_;
    std::unique_ptr<weft::Group> group_;
};

std::optional<std::uint64_t> expected_at(std::uint64_t key) {
    return key % 4 == 0 ? std::nullopt : std::optional(key * key);
}

void run(std::uint32_t count) {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    HashTable table(worker);

    for (std::uint64_t key = worker.index(); key < count; key += worker.size()) {
        table.set(key, key * key);
        if (!expected_at(key)) table.erase(key);
    }
    std::uint64_t wrong = worker.index() < count && table.find(worker.index()) != expected_at(worker.index()) ? 1 : 0;
    worker.quiesce();  // now the others' writes are there too

    std::vector<std::uint64_t> keys;
    for (std::uint64_t key = (worker.index() + 1) % worker.size(); key < count; key += worker.size())
        keys.push_back(key);
    const auto values = table.find_all(keys);
    for (std::size_t at = 0; at < keys.size(); ++at) wrong += values[at] != expected_at(keys[at]) ? 1U : 0U;

    wrong = worker.sum(wrong);
    const std::uint64_t size = table.size();
    runtime.close();
    if (runtime.rank() == weft::Rank(0)) std::printf("entries=%" PRIu64 " wrong=%" PRIu64 "\n", size, wrong);
    if (wrong != 0) throw std::runtime_error("the table gave wrong values");
}

}  // namespace

int main(int argc, char** argv) {
    return example::run("hashtable", "[--keys N]", [&] {
        std::uint32_t keys = 100'000;
        example::read_flags({argv + 1, argv + argc}, {{"--keys", &keys, UINT32_MAX}});
        run(keys);
    });
}
