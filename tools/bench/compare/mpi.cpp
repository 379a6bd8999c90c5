// The back end for MPI. This program shares weft-bench's patterns, timing and reports, and starts no weft runtime.

#include "bench/driver.hpp"
#include "bench/patterns.hpp"
#include "common/wrong_use.hpp"

#include <mpi.h>

#include <array>
#include <utility>
#include <vector>

namespace tool::bench {
namespace {

class MpiBackend final : public Backend {
public:
    MpiBackend() : Backend(ask_world(MPI_Comm_rank), ask_world(MPI_Comm_size)) {}

private:
    static std::uint32_t ask_world(int (*query)(MPI_Comm, int*)) {
        int value = 0;
        query(MPI_COMM_WORLD, &value);
        return static_cast<std::uint32_t>(value);
    }

    void barrier() override { MPI_Barrier(MPI_COMM_WORLD); }

    void allgather(std::span<const std::byte> mine, std::span<std::byte> all) override {
        const auto size = static_cast<int>(mine.size());
        MPI_Allgather(mine.data(), size, MPI_BYTE, all.data(), size, MPI_BYTE, MPI_COMM_WORLD);
    }
};

}  // namespace

/// Small messages use the blocking calls, which are faster for them. Larger ones are posted 64 at a time, from one
/// buffer into one buffer, as in the OSU benchmarks.
template <>
class Channel<MpiBackend> {
public:
    Channel(MpiBackend& backend, const Shape& shape)
        : size_(static_cast<int>(shape.size)), other_(backend.rank() == 0 ? 1 : 0) {
        if (!std::in_range<int>(shape.size)) throw WrongUse("-S: an MPI message must be smaller than 2 GiB");
        buffer_.assign(shape.size, 1);
    }

    void send(std::uint64_t count) {
        transfer(
            count, [&] { MPI_Send(buffer_.data(), size_, MPI_BYTE, other_, 0, MPI_COMM_WORLD); },
            [&](MPI_Request* request) {
                MPI_Isend(buffer_.data(), size_, MPI_BYTE, other_, 0, MPI_COMM_WORLD, request);
            });
    }

    void receive(std::uint64_t count) {
        transfer(
            count, [&] { MPI_Recv(buffer_.data(), size_, MPI_BYTE, other_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); },
            [&](MPI_Request* request) {
                MPI_Irecv(buffer_.data(), size_, MPI_BYTE, other_, 0, MPI_COMM_WORLD, request);
            });
    }

    void reply() const { MPI_Send(nullptr, 0, MPI_BYTE, other_, 1, MPI_COMM_WORLD); }
    void await_reply() const { MPI_Recv(nullptr, 0, MPI_BYTE, other_, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
    void finish() const {}

private:
    template <class Block, class Post>
    void transfer(std::uint64_t count, Block block, Post post) {
        constexpr int largest_small = 256;
        for (; count != 0 && size_ <= largest_small; --count) block();
        in_windows(count, requests_.size(), [&](std::uint64_t batch) {
            for (MPI_Request& request : std::span(requests_).first(batch)) post(&request);
            MPI_Waitall(static_cast<int>(batch), requests_.data(), MPI_STATUSES_IGNORE);
        });
    }

    std::vector<char> buffer_;
    int size_;
    int other_;
    std::array<MPI_Request, 64> requests_{};
};

namespace {

void run_on_mpi(const Test& test, Options& options) {
    MPI_Init(nullptr, nullptr);
    MpiBackend backend;
    sweep(backend, test, options, {"MPI", backend.rank() == 0});
    MPI_Finalize();
}

}  // namespace
}  // namespace tool::bench

int main(int argc, char** argv) {
    using namespace tool::bench;
    return run_program({"weft-bench-mpi", "Runs weft-bench's portable tests on MPI.",
                        "  mpirun -n 2 weft-bench-mpi latency -S all", portable_tests<MpiBackend>, run_on_mpi},
                       argc, argv);
}
