// MPI and weft in one program: the even ranks and the odd ranks are a weft job each.  mpirun -n 5 teams-openmpi

#include <weft/mpi.hpp>
#include <weft/runtime.hpp>

#include <cstdio>

namespace {

constexpr weft::Message<int> member{1};

/// Everyone sends its rank in the world to the team's first rank, which returns their sum.
int add_up(MPI_Comm team, int world_rank) {
    weft::Runtime runtime({.job = weft::mpi_job(team)});
    weft::Worker& worker = runtime.worker();
    int sum = 0;
    worker.on(member, [&](weft::Peer, int rank) { sum += rank; });
    worker.send(weft::Rank(0), member, world_rank);

    runtime.close();  // every message has been handled
    return sum;
}

}  // namespace

int main(int argc, char** argv) try {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm team = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &team);

    const int sum = add_up(team, rank);

    int total = 0;
    MPI_Reduce(&sum, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) std::printf("teams: even=%d odd=%d\n", sum, total - sum);
    MPI_Comm_free(&team);
    MPI_Finalize();
} catch (const std::exception& error) {
    std::fprintf(stderr, "teams: %s\n", error.what());
    return MPI_Abort(MPI_COMM_WORLD, 1);
}
