#include "health/status_query.hpp"

#include "bootstrap/detection.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

namespace weft::detail {
namespace {

int option_of(int socket, int name) noexcept {
    int value = -1;
    socklen_t size = sizeof(value);
    getsockopt(socket, SOL_SOCKET, name, &value, &size);
    return value;
}

}  // namespace

std::optional<StatusQuery> StatusQuery::inherit(Rank rank, std::uint32_t size) {
    const auto number_in = [](const char* variable) { return read_number(process_variable(variable)); };
    const std::optional<std::uint32_t> number = number_in("WEFT_STATUS_FD");
    if (!is_socket(number) || number_in("WEFT_RANK") != rank.value() || number_in("WEFT_SIZE") != size)
        return std::nullopt;
    const auto socket = static_cast<int>(*number);
    if (option_of(socket, SO_DOMAIN) != AF_UNIX || option_of(socket, SO_TYPE) != SOCK_SEQPACKET) return std::nullopt;
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    // A copy, since the program may close what it does not know.
    return StatusQuery({fcntl(socket, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "fcntl"});
}

bool StatusQuery::is_pending() const noexcept {
    pollfd state{socket_.get(), POLLIN, 0};
    return poll(&state, 1, 0) > 0;
}

void StatusQuery::answer(const std::set<std::uint32_t>& awaited, const std::vector<std::string>& reasons) const {
    std::string text;
    for (const std::uint32_t rank : awaited) text += concat(rank, ' ');
    for (const std::string& reason : reasons) text += '\n' + printable(reason);
    text += '\n';
    send(socket_.get(), text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace weft::detail
