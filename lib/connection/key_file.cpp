#include "connection/key_file.hpp"

#include "base/file_descriptor.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <iomanip>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t longest_secret = 4096;

template <class... Pieces>
[[noreturn]] void refuse_key_file(const std::filesystem::path& path, const Pieces&... cause) {
    fail(Code::bad_setting, "cannot use the key file ", quote(path.native()), ": ", cause...,
         ". WEFT_KEY replaces it.");
}

// Several processes may do this at once, on several hosts. A link is atomic even on NFS, and keeps the first key.
void make_key_file(const std::filesystem::path& path) {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    std::string draft = path.native() + ".XXXXXX";
    const int opened = mkostemp(draft.data(), O_CLOEXEC);  // with mode 0600
    if (opened < 0) refuse_key_file(path, describe_errno(errno));
    const FileDescriptor file(opened, "mkostemp");
    Secrets secrets;
    std::string key;
    for (int word = 0; word < 4; ++word) key += concat(std::hex, std::setfill('0'), std::setw(16), secrets.next());
    key += '\n';
    errno = ENOSPC;  // what a short write means
    const bool is_made = std::cmp_equal(write(opened, key.data(), key.size()), key.size()) && fsync(opened) == 0 &&
                         (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    const int error = errno;
    unlink(draft.c_str());
    if (!is_made) refuse_key_file(path, describe_errno(error));
}

}  // namespace

std::filesystem::path key_file_path() {
    const auto variable = [](const char* name) -> std::filesystem::path {
        const char* const value = secure_getenv(name);
        return value != nullptr ? value : "";
    };
    if (const std::filesystem::path config = variable("XDG_CONFIG_HOME"); config.is_absolute())
        return config / "weft/key";
    std::filesystem::path home = variable("HOME");
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 16384> room{};
    if (!home.is_absolute() && getpwuid_r(geteuid(), &entry, room.data(), room.size(), &found) == 0 &&
        found != nullptr) {
        home = found->pw_dir;
    }
    if (!home.is_absolute()) fail(Code::bad_setting, "this user has no home directory for a key file. Set WEFT_KEY.");
    return home / ".config/weft/key";
}

std::string read_key_file(const std::filesystem::path& path) {
    if (access(path.c_str(), F_OK) != 0) make_key_file(path);
    const int opened = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0) refuse_key_file(path, describe_errno(errno));
    const FileDescriptor file(opened, "open");
    struct stat status{};
    if (fstat(opened, &status) != 0 || !S_ISREG(status.st_mode)) refuse_key_file(path, "it is not a regular file");
    if (status.st_uid != geteuid()) refuse_key_file(path, "it belongs to another user");
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        refuse_key_file(path, "others have access to it, so give it mode 0600");
    std::array<char, longest_secret + 1> text{};
    const ssize_t size = read(opened, text.data(), text.size());
    if (size < 0) refuse_key_file(path, describe_errno(errno));
    const std::string_view key = trim({text.data(), static_cast<std::size_t>(size)});
    if (key.empty() || std::cmp_greater(size, longest_secret))
        refuse_key_file(path, "it must hold 1 to ", longest_secret, " bytes of text");
    return std::string(key);
}

}  // namespace weft::detail
