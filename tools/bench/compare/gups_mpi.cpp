// examples/gups.cpp as one would write it for speed in MPI: updates are packed by hand into a bucket for each rank, and
// the buckets are exchanged after each batch.
//
//     mpirun -n 2 gups-mpi LOG2_SIZE BATCH

#include <mpi.h>

#include <algorithm>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Word = std::uint64_t;

Word step(Word value) {
    return value << 1U ^ (value >> 63U != 0 ? 7 : 0);
}

Word multiply(Word left, Word right) {
    Word product = 0;
    for (; right != 0; right >>= 1U, left = step(left)) product ^= (right & 1U) != 0 ? left : 0;
    return product;
}

Word stream_after(Word steps) {
    Word value = 1;
    for (Word power = 2; steps != 0; steps >>= 1U, power = multiply(power, power)) {
        if ((steps & 1U) != 0) value = multiply(value, power);
    }
    return value;
}

/// A bucket for each rank, to send and to receive.
class Buckets {
public:
    Buckets(std::size_t ranks, std::size_t batch)
        : batch_(batch), out_(ranks * batch), in_(batch), ends_(ranks), requests_(ranks, MPI_REQUEST_NULL) {
        empty();
    }

    void add(Word owner, Word value) noexcept { *ends_[owner]++ = value; }

    template <class Apply>
    void exchange(std::size_t rank, Apply apply) {
        for (std::size_t owner = 0; owner < ends_.size(); ++owner) {
            if (owner == rank) continue;
            MPI_Isend(bucket(owner).data(), static_cast<int>(bucket(owner).size()), MPI_UINT64_T,
                      static_cast<int>(owner), 0, MPI_COMM_WORLD, &requests_[owner]);
        }
        for (const Word value : bucket(rank)) apply(value);
        for (std::size_t offset = 1; offset < ends_.size(); ++offset) {
            MPI_Status status;
            int count = 0;
            MPI_Recv(in_.data(), static_cast<int>(batch_), MPI_UINT64_T,
                     static_cast<int>((rank + offset) % ends_.size()), 0, MPI_COMM_WORLD, &status);
            MPI_Get_count(&status, MPI_UINT64_T, &count);
            for (const Word value : std::span(in_).first(static_cast<std::size_t>(count))) apply(value);
        }
        MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
        empty();
    }

private:
    [[nodiscard]] std::span<Word> bucket(std::size_t owner) noexcept { return {&out_[owner * batch_], ends_[owner]}; }

    void empty() noexcept {
        for (std::size_t owner = 0; owner < ends_.size(); ++owner) ends_[owner] = &out_[owner * batch_];
    }

    std::size_t batch_;
    std::vector<Word> out_;
    std::vector<Word> in_;
    std::vector<Word*> ends_;
    std::vector<MPI_Request> requests_;
};

void run(Word rank, Word ranks, Word log2_size, Word batch) {
    const Word words = Word{1} << log2_size;
    const auto first_word_of = [&](Word owner) { return (owner * words + ranks - 1) / ranks; };
    const Word first = first_word_of(rank);
    std::vector<Word> table(first_word_of(rank + 1) - first);
    std::iota(table.begin(), table.end(), first);
    const auto apply = [part = table.data(), first, mask = words - 1](Word value) {
        part[(value & mask) - first] ^= value;
    };
    Buckets buckets(ranks, batch);

    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    Word value = stream_after(4 * first);
    Word left = 4 * table.size();
    for (Word done = 0; done < 4 * first_word_of(1); done += batch) {  // rank 0 has the most
        for (Word count = std::min(left, batch); count != 0; --count, --left) {
            value = step(value);
            buckets.add((value & (words - 1)) * ranks >> log2_size, value);
        }
        buckets.exchange(rank, apply);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    const double seconds = MPI_Wtime() - start;

    Word checksum = 0;
    for (std::size_t index = 0; index < table.size(); ++index) checksum += (2 * (first + index) + 1) * table[index];
    MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        std::printf("checksum=%016" PRIx64 " gups=%.4f\n", checksum, 4e-9 * static_cast<double>(words) / seconds);
}

}  // namespace

int main(int argc, char** argv) try {
    const Word log2_size = argc == 3 ? std::stoull(argv[1]) : 0;
    const Word batch = argc == 3 ? std::stoull(argv[2]) : 0;
    if (log2_size > 40 || batch == 0 || batch > 1U << 24U) {
        throw std::invalid_argument("the arguments are LOG2_SIZE, up to 40, and BATCH, from 1 to 2^24");
    }
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    run(static_cast<Word>(rank), static_cast<Word>(ranks), log2_size, batch);
    MPI_Finalize();
} catch (const std::exception& error) {
    std::fprintf(stderr, "gups-mpi: %s\n", error.what());
    return 1;
}
