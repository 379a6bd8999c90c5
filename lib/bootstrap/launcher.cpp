#include "bootstrap/launcher.hpp"

#include "base/text.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <optional>

namespace weft::detail {
namespace {

std::string_view variable(const char* name) {
    const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return trim(value != nullptr ? value : "");
}

std::optional<std::uint32_t> number_in(const char* name) {
    const std::string_view text = variable(name);
    std::uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return number;
}

std::uint32_t required_number(const char* name) {
    if (const auto number = number_in(name)) return *number;
    fail(Code::launch_failed, name, " is ", quote(variable(name)), ", but weft-run sets it to a number");
}

/// Calls `move(offset)` until `size` bytes have moved.
template <class Move>
void transfer(std::size_t size, Move move) {
    for (std::size_t done = 0; done < size;) {
        const ssize_t moved = move(done);
        const int error = errno;
        if (moved < 0 && error == EINTR) continue;
        if (moved <= 0) {
            fail(Code::launch_failed, "lost the connection to weft-run", moved < 0 ? ": " + describe_errno(error) : "");
        }
        done += static_cast<std::size_t>(moved);
    }
}

void write_all(int socket, std::span<const std::byte> bytes) {
    transfer(bytes.size(), [&](std::size_t at) { return send(socket, &bytes[at], bytes.size() - at, MSG_NOSIGNAL); });
}

void read_all(int socket, std::span<std::byte> bytes) {
    transfer(bytes.size(), [&](std::size_t at) { return recv(socket, &bytes[at], bytes.size() - at, 0); });
}

// A rank writes a 32-bit length and its bytes. weft-run answers with a 32-bit length and the text of an error, or with
// a length of 0 and every rank's bytes.
void allgather_by_weft_run(int socket, std::span<const std::byte> mine, std::span<std::byte> all) {
    std::array length{static_cast<std::uint32_t>(mine.size())};
    write_all(socket, std::as_bytes(std::span(length)));
    write_all(socket, mine);
    read_all(socket, std::as_writable_bytes(std::span(length)));
    if (length[0] != 0) {
        constexpr std::size_t longest_error = 1024;
        std::string error(std::min<std::size_t>(length[0], longest_error), ' ');
        read_all(socket, std::as_writable_bytes(std::span(error)));
        fail(Code::launch_failed, "the job cannot start: ", printable(error));
    }
    read_all(socket, all);
}

Job join_weft_run() {
    const auto socket = static_cast<int>(required_number("WEFT_LAUNCHER_FD"));
    struct stat status{};
    if (fstat(socket, &status) != 0 || !S_ISSOCK(status.st_mode)) {
        fail(Code::launch_failed, "WEFT_LAUNCHER_FD is ", socket,
             ", which is not weft-run's socket. A wrapper must pass it on; a child of a rank must unset the variable.");
    }
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return {Rank(required_number("WEFT_RANK")), required_number("WEFT_SIZE"),
            [socket](auto mine, auto all) { allgather_by_weft_run(socket, mine, all); }};
}

}  // namespace

Job find_job() {
    if (!variable("WEFT_LAUNCHER_FD").empty()) return join_weft_run();
    for (const char* const name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
        if (number_in(name).value_or(1) > 1) {
            fail(Code::launch_failed, name, " shows a launcher that weft cannot use. Start the program with weft-run, ",
                 "or describe the job in Options::job.");
        }
    }
    return {};
}

std::string job_name() {
    const std::string_view name = variable("WEFT_JOB");
    const bool plain = !name.empty() && name.size() <= 32 &&
                       name.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
    return plain ? std::string(name) : "0";
}

std::string host_identity() {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    struct stat network{};
    stat("/proc/self/ns/net", &network);
    return concat(host.data(), ' ', boot, ' ', network.st_ino);
}

}  // namespace weft::detail
