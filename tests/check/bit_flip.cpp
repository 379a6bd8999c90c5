// For LD_PRELOAD: a network that gets one bit wrong, below libfabric. The first socket read of over 20,000 bytes has
// it, so checks that move little data are spared.

#include <dlfcn.h>
#include <sys/socket.h>

#include <atomic>
#include <cstddef>
#include <utility>

namespace {

void flip_once(void* buffer, std::size_t room, ssize_t received) {
    constexpr std::size_t offset = 20'000;
    static std::atomic<bool> flipped = false;
    if (room <= offset || std::cmp_less_equal(received, offset) || flipped.exchange(true)) return;
    static_cast<std::byte*>(buffer)[offset] ^= std::byte{0x10};
}

template <class Function>
Function* original(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// They have other names here, so that they do not clash with the fortified ones in the C library's header.
extern "C" ssize_t flipping_recv(int socket, void* buffer, std::size_t room, int flags) __asm__("recv");
extern "C" ssize_t flipping_recvmsg(int socket, msghdr* message, int flags) __asm__("recvmsg");

ssize_t flipping_recv(int socket, void* buffer, std::size_t room, int flags) {
    static auto* const real = original<decltype(flipping_recv)>("recv");
    const ssize_t received = real(socket, buffer, room, flags);
    flip_once(buffer, room, received);
    return received;
}

ssize_t flipping_recvmsg(int socket, msghdr* message, int flags) {
    static auto* const real = original<decltype(flipping_recvmsg)>("recvmsg");
    const ssize_t received = real(socket, message, flags);
    if (message->msg_iovlen != 0) flip_once(message->msg_iov->iov_base, message->msg_iov->iov_len, received);
    return received;
}
