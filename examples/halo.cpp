// A halo exchange by put with notification. Heat spreads over a square grid whose edges wrap around, and each rank has
// a strip of the rows. A rank puts its outer rows straight into its neighbours' memory, and the notifications tell it
// when theirs have come: the steps need no receive and no barrier. At the end each rank checks its strip against a
// serial run.
//
//     weft-run -n 3 halo --size 256 --steps 100
//     mpirun -n 3 halo-openmpi                    the same with -DBESIDE_MPI, which blocks in MPI after each step

#include "program.hpp"

#ifdef BESIDE_MPI
#include <weft/mpi.hpp>
#endif
#include <weft/runtime.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <vector>

namespace {

constexpr weft::Message<void> row_arrived{1};  // its immediate is the step

using Cell = std::uint32_t;  // integers, so that the check is exact

struct Problem {
    std::uint32_t size = 256;
    std::uint32_t steps = 100;
};

/// Rows 1 to `height` are its own, and rows 0 and `height + 1` the halo. Each row has two copies side by side: a step
/// reads one and writes the other.
struct Strip {
    Strip(std::size_t width, std::size_t first_row, std::size_t height)
        : width(width), height(height), cells(2 * (height + 2) * width) {
        for (std::size_t at = 0; at < height * width; ++at) {
            const std::uint64_t place = first_row * width + at;
            row(0, 1 + at / width)[at % width] = static_cast<Cell>(place * place * 0x9e3779b97f4a7c15U >> 40U);
        }
    }

    /// It does not depend on the height, so it holds for any rank's strip.
    std::size_t start(std::uint32_t step, std::size_t y) const { return (2 * y + step % 2) * width; }
    std::span<Cell> row(std::uint32_t step, std::size_t y) { return std::span(cells).subspan(start(step, y), width); }

    void relax(std::uint32_t step, std::size_t y) {
        const std::span above = row(step, y - 1);
        const std::span here = row(step, y);
        const std::span below = row(step, y + 1);
        const std::span next = row(step + 1, y);
        for (std::size_t x = 0; x < width; ++x) {
            const Cell beside = here[x == 0 ? width - 1 : x - 1] + here[x + 1 == width ? 0 : x + 1];
            next[x] = (4 * here[x] + beside + above[x] + below[x]) / 8;
        }
    }

    std::size_t width;
    std::size_t height;
    std::vector<Cell> cells;
};

Strip run_serially(const Problem& problem) {
    Strip grid(problem.size, 0, problem.size);
    for (std::uint32_t step = 0; step < problem.steps; ++step) {
        std::ranges::copy(grid.row(step, grid.height), grid.row(step, 0).begin());
        std::ranges::copy(grid.row(step, 1), grid.row(step, grid.height + 1).begin());
        for (std::size_t y = 1; y <= grid.height; ++y) grid.relax(step, y);
    }
    return grid;
}

std::size_t first_row(const Problem& problem, const weft::Worker& worker, std::size_t rank) {
    return rank * problem.size / worker.size();
}

// A neighbour needs this rank's row to end a step, so it is at most one step ahead, and then writes to the other copy.
void run_steps(const Problem& problem, weft::Worker& worker, Strip& strip) {
    std::array<int, 2> arrived{};  // for each copy
    worker.on(row_arrived, [&](const weft::Delivery& delivery) { ++arrived.at(delivery.immediate().value() % 2); });

    weft::Region region = worker.register_memory(weft::memory_of(strip.cells));
    const std::vector<weft::Descriptor> strips = worker.allgather(region.descriptor());
    const std::size_t up = (worker.index() + worker.size() - 1) % worker.size();
    const std::size_t down = (worker.index() + 1) % worker.size();
    const std::size_t height_up = first_row(problem, worker, up + 1) - first_row(problem, worker, up);

    weft::Counter sent;
    for (std::uint32_t step = 0; step < problem.steps; ++step) {
        const auto put_row = [&](std::size_t y, std::size_t rank, std::size_t halo_y) {
            worker.put(strips[rank], strip.start(step, halo_y) * sizeof(Cell), weft::bytes_of(strip.row(step, y)),
                       {.completion = sent, .notify = weft::Notification{row_arrived, step}, .region = &region});
        };
        put_row(1, up, height_up + 1);
        put_row(strip.height, down, 0);

        // The inner rows need no halo, so they are done while it travels.
        for (std::size_t y = 2; y < strip.height; ++y) strip.relax(step, y);
        worker.wait(sent, 2 * (std::uint64_t{step} + 1));
        worker.wait_until([&] { return arrived.at(step % 2) == 2; });
        arrived.at(step % 2) = 0;
        strip.relax(step, 1);
        strip.relax(step, strip.height);
#ifdef BESIDE_MPI
        MPI_Barrier(MPI_COMM_WORLD);  // where a solver would reduce its residual
#endif
    }
    worker.quiesce();
    region.close();
    worker.off(row_arrived);
}

bool run(const Problem& problem) {
#ifdef BESIDE_MPI
    weft::Runtime runtime({.job = weft::mpi_job(MPI_COMM_WORLD)});
#else
    weft::Runtime runtime;
#endif
    weft::Worker& worker = runtime.worker();
    if (problem.size < worker.size()) throw std::invalid_argument("N must be at least the number of ranks");
    const std::size_t first = first_row(problem, worker, worker.index());
    Strip strip(problem.size, first, first_row(problem, worker, worker.index() + 1) - first);

    worker.barrier();
    const auto start = std::chrono::steady_clock::now();
    run_steps(problem, worker, strip);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    Strip serial = run_serially(problem);
    std::uint64_t differences = 0;
    std::uint64_t checksum = 0;
    for (std::size_t y = 0; y < strip.height; ++y) {
        for (std::size_t x = 0; x < strip.width; ++x) {
            const Cell cell = strip.row(problem.steps, 1 + y)[x];
            if (cell != serial.row(problem.steps, 1 + first + y)[x]) ++differences;
            checksum += (2 * ((first + y) * strip.width + x) + 1) * cell;
        }
    }
    differences = worker.sum(differences);
    checksum = worker.sum(checksum);
    runtime.close();

    if (runtime.rank() != weft::Rank(0)) return true;
    std::printf("differences=%" PRIu64 " checksum=%016" PRIx64
                " size=%u steps=%u ranks=%u provider=%s seconds=%.3f steps_per_s=%.0f\n",
                differences, checksum, problem.size, problem.steps, runtime.size(),
                runtime.worker().provider_to(weft::Rank(runtime.size() - 1)).c_str(), elapsed.count(),
                problem.steps / elapsed.count());
    return differences == 0;
}

}  // namespace

int main(int argc, char** argv) {
#ifdef BESIDE_MPI
    MPI_Init(&argc, &argv);
#endif
    const int status = example::run("halo", "[--size N] [--steps T], for a grid of N by N", [&] {
        Problem problem;
        example::read_flags({argv + 1, argv + argc},
                            {{"--size", &problem.size, 16384}, {"--steps", &problem.steps, 1'000'000'000}});
        if (!run(problem)) throw std::runtime_error("the result differs from that of a serial run");
    });
#ifdef BESIDE_MPI
    if (status == 0) MPI_Finalize();
#endif
    return status;
}
