// Unbalanced Tree Search: counts the nodes of a tree whose shape nobody knows in advance. Handlers do all the work
// and pass some of it on, and quiesce() finds the moment when none is left.
//
//     weft-run -n 4 uts --geometric 4 10 --seed 19
//     weft-run -n 4 uts --binomial 2000 0.124875 8 --seed 42

#include "program.hpp"

#include <weft/runtime.hpp>

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

using Digest = std::array<unsigned char, 20>;

struct Node {
    Digest state;
    std::uint32_t depth;
};

class Hasher {
public:
    /// SHA-1 of `prefix` and a big-endian word.
    Digest operator()(std::span<const unsigned char> prefix, std::uint32_t word) {
        const auto byte = [&](unsigned shift) { return static_cast<unsigned char>(word >> shift); };
        const std::array suffix{byte(24), byte(16), byte(8), byte(0)};
        Digest digest{};
        if (EVP_DigestInit_ex(context_.get(), sha1_.get(), nullptr) != 1 ||
            EVP_DigestUpdate(context_.get(), prefix.data(), prefix.size()) != 1 ||
            EVP_DigestUpdate(context_.get(), suffix.data(), suffix.size()) != 1 ||
            EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) != 1) {
            throw std::runtime_error("OpenSSL does not offer SHA-1");
        }
        return digest;
    }

private:
    std::unique_ptr<EVP_MD, decltype(&EVP_MD_free)> sha1_{EVP_MD_fetch(nullptr, "SHA1", nullptr), EVP_MD_free};
    std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

struct Tree {
    bool geometric = false;
    double branching = 0;
    std::uint32_t depth_limit = 0;  // geometric
    double probability = 0;         // binomial
    std::uint32_t brood = 0;        // binomial
    std::uint32_t seed = 0;

    [[nodiscard]] std::uint32_t children(const Node& node) const {
        std::uint32_t word = 0;
        for (const unsigned char byte : std::span(node.state).last<4>()) word = word << 8U | byte;
        const double draw = (word & 0x7fffffffU) / 0x1p31;
        if (!geometric && node.depth == 0) return static_cast<std::uint32_t>(branching);
        if (!geometric) return draw < probability ? brood : 0;
        if (node.depth >= depth_limit) return 0;
        return static_cast<std::uint32_t>(std::min(100.0, std::log(1 - draw) / std::log(1 - 1 / (1 + branching))));
    }
};

constexpr weft::Message<Node> work{1};
constexpr weft::Message<void> carry_on{2};

/// One rank's part. The fan-out has no bound, so surplus nodes wait here, not in weft's backlog.
class Search {
public:
    Search(weft::Runtime& runtime, const Tree& tree)
        : worker_(runtime.worker()), tree_(tree), ranks_(runtime.size()), neighbour_(runtime.rank().value()) {
        worker_.on(work, [this](weft::Peer /*source*/, const Node& node) {
            waiting_.push_back(node);
            if (!scheduled_) schedule();
        });
        worker_.on(carry_on, [this](weft::Peer /*source*/) {
            visit_some();
            share();
            schedule();
        });
    }

    void plant() { worker_.send(worker_.self(), work, Node{hash_(std::array<unsigned char, 16>{}, tree_.seed), 0}); }

    std::uint64_t nodes = 0;
    std::uint64_t leaves = 0;
    std::uint32_t depth = 0;

private:
    // Continuing through a message to itself lets other messages in, and keeps quiesce() from returning while nodes
    // remain.
    void schedule() {
        scheduled_ = false;
        while (!waiting_.empty() && !scheduled_) {
            scheduled_ = accepted(worker_.try_send(worker_.self(), carry_on));
            if (!scheduled_) visit_some();
        }
    }

    void visit_some() {
        for (int visited = 0; visited < 512 && !waiting_.empty(); ++visited) {
            const Node node = waiting_.back();
            waiting_.pop_back();
            const std::uint32_t children = tree_.children(node);
            for (std::uint32_t child = 0; child < children; ++child) {
                waiting_.push_back({hash_(node.state, child), node.depth + 1});
            }
            ++nodes;
            leaves += children == 0 ? 1 : 0;
            depth = std::max(depth, node.depth);
        }
    }

    // The oldest nodes are nearest the root, and so have the most below them.
    void share() {
        const weft::Rank other(++neighbour_ % ranks_);
        if (other == worker_.self().rank()) return;
        for (std::size_t left = std::min<std::size_t>(waiting_.size() / 2, 64); left != 0; --left) {
            if (!accepted(worker_.try_send(other, work, waiting_.front()))) return;
            waiting_.pop_front();
        }
    }

    static bool accepted(const weft::Status& status) {
        status.throw_if_failed();
        return status.accepted();
    }

    weft::Worker& worker_;
    Tree tree_;
    Hasher hash_;
    std::uint32_t ranks_;
    std::uint32_t neighbour_;
    std::deque<Node> waiting_;
    bool scheduled_ = false;
};

void run(const Tree& tree) {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    const bool first = runtime.rank() == weft::Rank(0);
    Search search(runtime, tree);

    worker.barrier();
    const auto start = std::chrono::steady_clock::now();
    if (first) search.plant();
    worker.quiesce();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    const std::uint64_t nodes = worker.sum(search.nodes);
    const std::uint64_t leaves = worker.sum(search.leaves);
    const std::uint32_t depth = worker.allreduce(weft::Reduce::max, search.depth);
    runtime.close();
    if (first) {
        std::printf(
            "nodes=%" PRIu64 " depth=%u leaves=%" PRIu64 " ranks=%u provider=%s seconds=%.3f nodes_per_s=%.0f\n", nodes,
            depth, leaves, runtime.size(), runtime.worker().provider_to(weft::Rank(runtime.size() - 1)).c_str(),
            elapsed.count(), static_cast<double>(nodes) / elapsed.count());
    }
}

Tree parse(const std::vector<std::string_view>& arguments) {
    std::size_t next = 0;
    const auto read = [&]<class Number>(Number& number, Number most, const char* name) {
        const std::string_view text = next < arguments.size() ? arguments[next++] : "";
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
        if (error != std::errc() || end != text.data() + text.size() || !(number >= Number{} && number <= most)) {
            throw std::invalid_argument(std::string(name) + " must be a number from 0 to " +
                                        std::to_string(static_cast<std::uint64_t>(most)));
        }
    };
    Tree tree;
    int shapes = 0;
    while (next < arguments.size()) {
        const std::string_view flag = arguments[next++];
        if (flag == "--seed") {
            read(tree.seed, UINT32_MAX, "R");
            continue;
        }
        if (flag != "--geometric" && flag != "--binomial") throw std::invalid_argument("there is an unknown argument");
        ++shapes;
        tree.geometric = flag == "--geometric";
        read(tree.branching, 1e7, "B");
        if (tree.geometric) {
            read(tree.depth_limit, UINT32_MAX, "DEPTH");
        } else {
            read(tree.probability, 1.0, "Q");
            read(tree.brood, 1000U, "M");
        }
    }
    if (shapes != 1) throw std::invalid_argument("it takes one of --geometric and --binomial");
    return tree;
}

}  // namespace

int main(int argc, char** argv) {
    return example::run("uts", "(--geometric B DEPTH | --binomial B Q M) [--seed R]",
                        [&] { run(parse({argv + 1, argv + argc})); });
}
