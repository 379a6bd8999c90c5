#include "trace/trace_file.hpp"

#include "base/quantity.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

namespace weft::detail {
namespace {

constexpr std::string_view trace_opening = R"({"displayTimeUnit":"ns","otherData":{"weft_trace":1},"traceEvents":[)";
constexpr std::string_view trace_ending = "\n]}\n";

[[noreturn]] void fail_to_write(const std::string& path, std::string_view cause) {
    fail(Code::bad_setting, "cannot write the trace ", quote(path), ", which WEFT_TRACE names: ", cause);
}

/// A program may make several runtimes, and the later ones must not wipe the trace of the earlier.
bool is_first_use(const std::string& path) {
    static std::mutex mutex;
    static std::set<std::string> used;
    const std::scoped_lock lock(mutex);
    return used.insert(path).second;
}

std::string absolute_path(const std::string& path) {
    std::error_code error;
    const std::filesystem::path whole = std::filesystem::absolute(path, error);
    if (error) fail_to_write(path, error.message());
    return whole.string();
}

FileDescriptor open_trace(const std::string& path) {
    const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) fail_to_write(path, describe_errno(errno));
    FileDescriptor file(descriptor, "open");
    struct stat status{};
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) fail_to_write(path, "it is not a regular file");
    if (is_first_use(path) && ftruncate(descriptor, 0) != 0) fail_to_write(path, describe_errno(errno));
    return file;
}

/// The lock belongs to the open file and not to the process, so it also keeps the runtimes of one process apart.
bool set_lock(int descriptor, short type) {
    struct flock whole{};
    whole.l_type = type;
    return fcntl(descriptor, F_OFD_SETLK, &whole) == 0;
}

bool ends_whole(int descriptor) {
    const off_t size = lseek(descriptor, 0, SEEK_END);
    std::string tail(trace_ending.size(), '\0');
    return size == 0 || (pread(descriptor, tail.data(), tail.size(), size - std::ssize(tail)) == std::ssize(tail) &&
                         tail == trace_ending);
}

/// Returns 0, or the error.
int write_at(int descriptor, std::string_view text, off_t& offset) {
    while (!text.empty()) {
        const ssize_t written = pwrite(descriptor, text.data(), text.size(), offset);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return errno;
        text.remove_prefix(static_cast<std::size_t>(written));
        offset += written;
    }
    return 0;
}

void write_events(int descriptor, const std::string& path, const std::function<void(const TraceFile::Add&)>& produce) {
    const off_t size_before = lseek(descriptor, 0, SEEK_END);
    const off_t start = size_before == 0 ? 0 : size_before - std::ssize(trace_ending);
    off_t offset = start;
    std::string text(size_before == 0 ? trace_opening : "");
    std::string_view separator = size_before == 0 ? "\n" : ",\n";
    const auto flush = [&] {
        if (const int error = write_at(descriptor, text, offset)) fail_to_write(path, describe_errno(error));
        text.clear();
    };
    try {
        produce([&](std::string_view event) {
            text.append(std::exchange(separator, ",\n")).append(event);
            if (text.size() >= 256 * kibibyte) flush();
        });
        text += trace_ending;
        flush();
    } catch (...) {
        // Roll back, so that a full disk does not spoil what the other ranks have written.
        offset = start;
        if (ftruncate(descriptor, size_before) == 0 && size_before != 0) write_at(descriptor, trace_ending, offset);
        throw;
    }
}

}  // namespace

TraceFile::TraceFile(const std::string& path) : path_(absolute_path(path)), file_(open_trace(path_)) {}

std::string TraceFile::acquire_lock(std::chrono::nanoseconds timeout) {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!set_lock(file_.get(), F_WRLCK)) {
        if (errno != EAGAIN && errno != EACCES && errno != EINTR) return "cannot be locked: " + describe_errno(errno);
        if (std::chrono::steady_clock::now() >= deadline) return "stayed locked for " + format_duration(timeout);
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return ends_whole(file_.get()) ? "" : "has been cut short or written over";
}

void TraceFile::append(const std::function<void(const Add&)>& produce, std::string_view own_name,
                       std::chrono::nanoseconds timeout, const Log& log) {
    struct FileLock {
        ~FileLock() { set_lock(descriptor, F_UNLCK); }
        int descriptor;
    };
    std::string obstacle;
    {
        const FileLock file_lock{file_.get()};
        obstacle = acquire_lock(timeout);
        if (obstacle.empty()) {
            write_events(file_.get(), path_, produce);
            return;
        }
    }
    const std::string own_path = concat(path_, '.', own_name);
    log.warn("the trace ", quote(path_), ' ', obstacle, ", so this rank's goes to ", quote(own_path));
    write_events(open_trace(own_path).get(), own_path, produce);
}

}  // namespace weft::detail
