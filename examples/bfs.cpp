// Breadth-first search of a random graph, level by level. Each edge is one message, and quiesce() ends a level.
//
//     weft-run -n 3 bfs --log2-size 16 --degree 4

#include "program.hpp"

#include <weft/runtime.hpp>

#include <cinttypes>
#include <utility>
#include <vector>

namespace {

using Vertex = std::uint32_t;
constexpr std::uint32_t unreached = UINT32_MAX;

struct Edge {
    Vertex from;
    Vertex to;
};

struct Visit {
    Vertex vertex;
    std::uint32_t level;  // in the message, since a faster rank's next level may come before this rank has begun it
};

constexpr weft::Message<Edge> add_edge{1};
constexpr weft::Message<Visit> visit{2};

/// The vertices are dealt to the ranks in turn.
class Graph {
public:
    Graph(weft::Worker& worker, std::uint64_t vertices, std::uint64_t edges)
        : worker_(worker), neighbours_((vertices + worker.size() - 1) / worker.size()) {
        worker.on(add_edge,
                  [this](weft::Peer /*source*/, Edge edge) { neighbours_[slot(edge.from)].push_back(edge.to); });
        for (std::uint64_t edge = worker.index(); edge < edges; edge += worker.size()) {
            const auto one = static_cast<Vertex>(example::scramble(2 * edge) % vertices);
            const auto other = static_cast<Vertex>(example::scramble(2 * edge + 1) % vertices);
            worker.send(owner(one), add_edge, {one, other});
            worker.send(owner(other), add_edge, {other, one});
        }
        worker.quiesce();
        worker.off(add_edge);
    }

    /// Collective. The distance from `root` of each of this rank's vertices.
    std::vector<std::uint32_t> search(Vertex root) {
        std::vector<std::uint32_t> levels(neighbours_.size(), unreached);
        std::vector<Vertex> found;
        worker_.on(visit, [&](weft::Peer /*source*/, Visit visited) {
            std::uint32_t& level = levels[slot(visited.vertex)];
            if (level != unreached) return;
            level = visited.level;
            found.push_back(visited.vertex);
        });
        worker_.barrier();  // this worker has made progress before, so nobody may send until all have the handler

        if (worker_.index() == 0) worker_.send(owner(root), visit, {root, 0});
        for (std::uint32_t level = 1;; ++level) {
            worker_.quiesce();
            // Take the frontier before the sum. Faster ranks may start the next level while this rank is still inside
            // it.
            const std::vector<Vertex> frontier = std::exchange(found, {});
            if (worker_.sum(frontier.size()) == 0) break;
            for (const Vertex vertex : frontier) {
                for (const Vertex next : neighbours_[slot(vertex)]) worker_.send(owner(next), visit, {next, level});
            }
        }
        worker_.off(visit);
        return levels;
    }

private:
    weft::Rank owner(Vertex vertex) const { return weft::Rank(vertex % ranks_); }
    std::size_t slot(Vertex vertex) const { return vertex / ranks_; }

    weft::Worker& worker_;
    std::uint32_t ranks_ = worker_.size();
    std::vector<std::vector<Vertex>> neighbours_;
};

void run(std::uint32_t log2_size, std::uint32_t degree) {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    const std::uint64_t vertices = std::uint64_t{1} << log2_size;
    Graph graph(worker, vertices, vertices * degree / 2);

    std::uint64_t reached = 0;
    std::uint64_t distances = 0;
    std::uint32_t depth = 0;
    for (const std::uint32_t level : graph.search(0)) {
        if (level == unreached) continue;
        ++reached;
        distances += level;
        depth = std::max(depth, level);
    }
    reached = worker.sum(reached);
    distances = worker.sum(distances);
    depth = worker.allreduce(weft::Reduce::max, depth);
    runtime.close();
    if (runtime.rank() == weft::Rank(0)) {
        std::printf("reached=%" PRIu64 " depth=%u distances=%" PRIu64 "\n", reached, depth, distances);
    }
}

}  // namespace

int main(int argc, char** argv) {
    return example::run("bfs", "[--log2-size K] [--degree D], for 2^K vertices with D neighbours on average", [&] {
        std::uint32_t log2_size = 16;
        std::uint32_t degree = 4;
        example::read_flags({argv + 1, argv + argc}, {{"--log2-size", &log2_size, 32}, {"--degree", &degree, 1024}});
        run(log2_size, degree);
    });
}
