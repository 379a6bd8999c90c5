#include "bootstrap/launcher.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "bootstrap/session.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>

namespace weft::detail {
namespace {

#ifdef WEFT_HAVE_PMIX
constexpr bool built_with_pmix = true;
#else
constexpr bool built_with_pmix = false;
#endif

/// PMI cannot start again once it is finalized, so the first runtime joins for all later ones, until the process ends.
struct Membership {
    std::mutex mutex;
    Session* session = nullptr;  // never deleted, since a runtime may be made while statics are destroyed
    pid_t process = 0;
};

constinit Membership membership;

bool mpi_has_started() {
    // MPI allows this call at any time. It stays true after MPI_Finalize.
    auto* const initialized = reinterpret_cast<int (*)(int*)>(dlsym(RTLD_DEFAULT, "MPI_Initialized"));
    int started = 0;
    return initialized != nullptr && initialized(&started) == 0 && started != 0;
}

// A launcher ends the whole job when a rank exits without finalizing. So finalize only if this rank has succeeded.
void leave_launcher(int exit_status, void* /*argument*/) noexcept {
    const std::unique_lock lock(membership.mutex, std::try_to_lock);
    if (!lock || membership.process != getpid() || (exit_status & 0xff) != 0) return;
    try {
        membership.session->finalize();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the launcher has gone, or MPI has told it
    }
}

void leave_launcher_at_exit() {
#ifdef __GLIBC__
    // Unlike atexit, on_exit gives the status, but dlclose does not withdraw it. So this library must stay loaded.
    Dl_info library{};
    if (dladdr(&membership, &library) != 0) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    on_exit(leave_launcher, nullptr);
#else
    std::atexit([] { leave_launcher(0, nullptr); });
#endif
}

std::unique_ptr<Session> join_launcher(LauncherKind kind) {
    if constexpr (built_with_pmix) {
        if (kind == LauncherKind::pmix) return join_pmix();
    }
    if (kind == LauncherKind::pmi_port) return join_pmi_port(process_variable);
    if (kind == LauncherKind::pmi_descriptor) return join_pmi_descriptor(process_variable);
    return join_weft_run(process_variable);
}

Reminder reminder_for(Rank rank, LogLevel level) {
    Reminder reminder;
    // Only a few ranks warn: any single one may be the missing rank, and thousands would flood the output.
    if (!std::has_single_bit(rank.value() + 1)) return reminder;
    reminder.call = [log = Log(level, rank), after = reminder.after] {
        log.warn("still waiting for the other ranks after ", std::chrono::ceil<std::chrono::seconds>(after).count(),
                 " s. Every rank that the launcher started must construct a weft::Runtime.");
    };
    return reminder;
}

}  // namespace

Job find_job(LogLevel level) {
    const LauncherKind kind = detect_launcher(process_variable, built_with_pmix);
    if (kind == LauncherKind::none) return {};
    if (kind != LauncherKind::weft_run && mpi_has_started()) {
        fail(Code::launch_failed, "MPI has started in this process, and the connection to the launcher is MPI's. ",
             "Set Options::job to weft::mpi_job(MPI_COMM_WORLD), from <weft/mpi.hpp>.");
    }

    const auto turn = std::make_shared<std::scoped_lock<std::mutex>>(membership.mutex);
    if (membership.session == nullptr) {
        membership.session = join_launcher(kind).release();
        membership.process = getpid();
        if (kind != LauncherKind::weft_run) leave_launcher_at_exit();
    } else if (membership.process != getpid()) {
        fail(Code::launch_failed, "this process was forked from a rank, and cannot take its place in the job. ",
             "Set Options::job, to weft::Job{} to run alone.");
    }

    Session& session = *membership.session;
    const Reminder reminder = reminder_for(session.rank(), level);
    return {session.rank(), session.size(), [&session, turn, reminder](auto mine, auto all) {
                session.allgather(mine, all, reminder);
                if (!std::ranges::equal(mine, all.subspan(session.rank().value() * mine.size(), mine.size()))) {
                    fail(Code::launch_failed, "the launcher returned the data of an earlier program of this rank. ",
                         "Launch each program by itself.");
                }
            }};
}

std::string job_name() {
    const std::string_view name = process_variable("WEFT_JOB");
    const bool plain = !name.empty() && name.size() <= 32 &&
                       name.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
    return plain ? std::string(name) : "0";
}

}  // namespace weft::detail
