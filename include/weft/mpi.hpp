#pragma once

// Only a program that includes this header needs MPI. The library does not link it.

#include <weft/options.hpp>
#include <weft/status.hpp>

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

namespace weft {

/// The ranks of an intracommunicator, in its order, for `Options::job`. Constructing a runtime with it is a collective
/// call on the communicator, made on the constructing thread; afterwards weft calls MPI no more, and the communicator
/// may be freed. Throws `Error` if MPI is not running, or for a null communicator or an intercommunicator.
inline Job mpi_job(MPI_Comm communicator) {
    const auto check = [](int result, const char* call) {
        if (result == MPI_SUCCESS) return;
        std::array<char, MPI_MAX_ERROR_STRING + 1> text{};
        int length = 0;
        MPI_Error_string(result, text.data(), &length);
        throw Error(Code::launch_failed, std::string(call) + " failed: " + text.data());
    };
    const auto require = [](bool condition, const char* what) {
        if (!condition) throw Error(Code::invalid_argument, std::string("weft::mpi_job ") + what);
    };

    int started = 0;
    int ended = 0;
    check(MPI_Initialized(&started), "MPI_Initialized");
    check(MPI_Finalized(&ended), "MPI_Finalized");
    require(started != 0 && ended == 0, "must be called between MPI_Init and MPI_Finalize");
    require(communicator != MPI_COMM_NULL, "was given MPI_COMM_NULL: only a communicator's members may call it");

    int inter = 0;
    int rank = 0;
    int size = 0;
    check(MPI_Comm_test_inter(communicator, &inter), "MPI_Comm_test_inter");
    require(inter == 0, "was given an intercommunicator: merge it with MPI_Intercomm_merge");
    check(MPI_Comm_rank(communicator, &rank), "MPI_Comm_rank");
    check(MPI_Comm_size(communicator, &size), "MPI_Comm_size");

    const auto allgather = [=](std::span<const std::byte> mine, std::span<std::byte> all) {
        require(mine.size() <= std::size_t{std::numeric_limits<int>::max()}, "gathers less than 2 GiB from a rank");
        const auto count = static_cast<int>(mine.size());
        check(MPI_Allgather(mine.data(), count, MPI_BYTE, all.data(), count, MPI_BYTE, communicator), "MPI_Allgather");
    };
    return {Rank(static_cast<std::uint32_t>(rank)), static_cast<std::uint32_t>(size), allgather};
}

}  // namespace weft
