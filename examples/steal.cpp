// A work-stealing scheduler that counts the ways to place N queens. Each thread has a worker and a queue of its own, so
// nothing is locked: a thief calls a victim, in this process or another, whose handler hands over its oldest tasks.
//
//     weft-run -n 2 steal --threads 2 --queens 12

#include "program.hpp"

#include <weft/runtime.hpp>

#include <array>
#include <chrono>
#include <cinttypes>
#include <cstdlib>
#include <deque>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

namespace {

/// The columns that are taken, and the squares of the next row that are attacked along each diagonal.
struct Board {
    std::uint32_t columns = 0;
    std::uint32_t left = 0;
    std::uint32_t right = 0;
};

struct Loot {
    std::uint32_t count = 0;
    std::array<Board, 16> boards;
};

constexpr weft::Call<void, Loot> steal{1};

class Scheduler {
public:
    Scheduler(weft::Worker& worker, std::uint32_t queens) : worker_(worker), row_((1U << queens) - 1) {
        worker.on(steal, [this](weft::Peer /*thief*/) { return give_away(); });
        if (worker.index() == 0) spawn({});
    }

    /// Collective. Returns the solutions that this thread found.
    std::uint64_t run() {
        while (!has_ended()) {
            for (; !tasks_.empty(); worker_.progress()) run_some();
            if (!try_to_steal()) std::ignore = worker_.wait(wave_, std::chrono::microseconds(200));
        }
        worker_.quiesce();  // others may still be calling
        worker_.off(steal);
        return solutions_;
    }

private:
    using Totals = std::array<std::uint64_t, 2>;  // of tasks spawned, and finished

    void spawn(const Board& board) {
        tasks_.push_back(board);
        ++spawned_;
    }

    void run_some() {
        for (int count = 0; count < 1024 && !tasks_.empty(); ++count, ++finished_) {
            const auto [columns, left, right] = tasks_.back();
            tasks_.pop_back();
            if (columns == row_) ++solutions_;
            for (std::uint32_t open = row_ & ~(columns | left | right); open != 0; open &= open - 1) {
                const std::uint32_t square = open & -open;
                spawn({columns | square, (left | square) << 1U, (right | square) >> 1U});
            }
        }
    }

    Loot give_away() {
        Loot loot;
        for (; loot.count < std::min(tasks_.size(), loot.boards.size()) && tasks_.size() > 1; tasks_.pop_front()) {
            loot.boards.at(loot.count++) = tasks_.front();
        }
        return loot;
    }

    bool try_to_steal() {
        const auto victim = static_cast<std::uint32_t>(example::scramble(++draws_) % worker_.size());
        const Loot loot = worker_.call(worker_.member(victim), steal);
        tasks_.insert(tasks_.end(), loot.boards.begin(), loot.boards.begin() + loot.count);
        return loot.count != 0;
    }

    // Thieves keep calling, so quiesce() cannot detect the end. Instead, idle threads sum their counts in non-blocking
    // rounds. Threads enter a round at different times, so only two equal results in a row prove that no task ran in
    // between.
    bool has_ended() {
        const weft::Status status = wave_.status();
        status.throw_if_failed();
        if (status.pending()) return false;
        if (totals_[0] != 0 && totals_[0] == totals_[1] && totals_ == earlier_totals_) return true;
        earlier_totals_ = std::exchange(totals_, {spawned_, finished_});
        worker_.allreduce(weft::Reduce::sum, totals_, totals_, {.completion = wave_});
        return false;
    }

    weft::Worker& worker_;
    std::uint32_t row_;
    std::deque<Board> tasks_;
    std::uint64_t draws_ = std::uint64_t{worker_.index()} << 32U;
    std::uint64_t spawned_ = 0;
    std::uint64_t finished_ = 0;
    std::uint64_t solutions_ = 0;
    weft::Request wave_;
    Totals totals_{};
    Totals earlier_totals_{};
};

constexpr const char* usage = "[--threads T] [--queens N]";

void run_thread(weft::Worker& worker, std::uint32_t queens) {
    const int status = example::run("steal", usage, [&] {
        const std::uint64_t solutions = worker.sum(Scheduler(worker, queens).run());
        if (worker.index() == 0) std::printf("solutions=%" PRIu64 " workers=%u\n", solutions, worker.size());
    });
    if (status != 0) std::quick_exit(status);  // the other threads would wait for this one
}

}  // namespace

int main(int argc, char** argv) {
    return example::run("steal", usage, [&] {
        std::uint32_t threads = 2;
        std::uint32_t queens = 12;
        example::read_flags({argv + 1, argv + argc}, {{"--threads", &threads, 1024}, {"--queens", &queens, 27}});
        weft::Runtime runtime({.workers = static_cast<std::uint16_t>(threads)});
        std::vector<std::jthread> team;
        team.reserve(threads);
        for (std::uint16_t index = 0; team.size() < threads; ++index) {
            team.emplace_back(run_thread, std::ref(runtime.worker(index)), queens);
        }
        team.clear();
        runtime.close();
    });
}
