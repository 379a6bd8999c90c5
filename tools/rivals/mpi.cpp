#include "rivals/patterns.hpp"

#include <mpi.h>

#include <array>
#include <exception>
#include <vector>

namespace {

/// Small messages use the blocking calls, which are the faster for them. Others are posted 64 at a time from one buffer
/// into one buffer, as in the OSU benchmarks.
class MpiWire {
public:
    explicit MpiWire(std::size_t size) : buffer_(size, 1), size_(static_cast<int>(size)) {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    }

    [[nodiscard]] bool leads() const noexcept { return rank_ == 0; }

    void send(std::uint64_t count) {
        repeat(
            count, [&] { MPI_Send(buffer_.data(), size_, MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD); },
            [&](MPI_Request* request) {
                MPI_Isend(buffer_.data(), size_, MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, request);
            });
    }

    void receive(std::uint64_t count) {
        repeat(
            count, [&] { MPI_Recv(buffer_.data(), size_, MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); },
            [&](MPI_Request* request) {
                MPI_Irecv(buffer_.data(), size_, MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, request);
            });
    }

    static void reply() { MPI_Send(nullptr, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD); }
    static void await_reply() { MPI_Recv(nullptr, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

    double leaders(double value) const {
        double sum = leads() ? value : 0;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        return sum;
    }

private:
    template <class Block, class Post>
    void repeat(std::uint64_t count, Block block, Post post) {
        constexpr int largest_small = 256;
        for (; count != 0 && size_ <= largest_small; --count) block();
        while (count != 0) {
            const std::size_t batch = std::min<std::uint64_t>(count, requests_.size());
            for (MPI_Request& request : std::span(requests_).first(batch)) post(&request);
            MPI_Waitall(static_cast<int>(batch), requests_.data(), MPI_STATUSES_IGNORE);
            count -= batch;
        }
    }

    std::vector<char> buffer_;
    int size_;
    int rank_ = 0;
    std::array<MPI_Request, 64> requests_{};
};

}  // namespace

int main(int argc, char** argv) try {
    const tool::rivals::Request request({argv, argv + argc});
    MPI_Init(&argc, &argv);
    MpiWire wire(request.size);
    tool::rivals::measure(wire, request);
    MPI_Finalize();
} catch (const std::exception& error) {
    std::fprintf(stderr, "rival-mpi: %s\n", error.what());
    return 1;
}
