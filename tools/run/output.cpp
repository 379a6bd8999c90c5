#include "run/output.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <climits>

namespace tool::run {
namespace {

constexpr std::size_t most_queued = std::size_t{1} << 20;
constexpr std::size_t longest_line = std::size_t{16} << 20;  // a longer one is passed on in pieces
constexpr std::size_t read_size = 65536;                     // a pipe's capacity

}  // namespace

void Output::add(int target, std::string text) {
    size_ += text.size();
    queue_.emplace_back(target, std::move(text));
}

bool Output::full() const noexcept {
    return size_ > most_queued;
}

void Output::write_some() {
    const auto& [target, text] = queue_.front();
    const ssize_t written = write(target, &text[written_], std::min<std::size_t>(text.size() - written_, PIPE_BUF));
    if (written < 0 && (errno == EINTR || errno == EAGAIN)) return;
    broken_ = broken_ || written < 0;
    written_ = written < 0 ? text.size() : written_ + static_cast<std::size_t>(written);
    if (written_ < text.size()) return;
    size_ -= std::exchange(written_, 0);
    queue_.pop_front();
}

void Output::write_all() {
    while (!queue_.empty()) {
        pollfd writable{waiting_for(), POLLOUT, 0};
        poll(&writable, 1, -1);
        write_some();
    }
}

void LineRelay::read_some(Output& output) {
    std::array<char, read_size> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const ssize_t count = read(source_.get(), buffer.data(), buffer.size());
    if (count <= 0) {
        if (count == 0 || errno != EINTR) close(output);
        return;
    }
    const std::string_view text(buffer.data(), static_cast<std::size_t>(count));
    const std::size_t whole = partial_.size() > longest_line ? text.size() : text.rfind('\n') + 1;
    if (whole != 0) output.add(target_, std::exchange(partial_, {}).append(text.substr(0, whole)));
    partial_ += text.substr(whole);
}

void LineRelay::drain(Output& output) {
    pollfd readable{source(), POLLIN, 0};
    if (source_.open() && poll(&readable, 1, 0) == 1) read_some(output);
}

void LineRelay::close(Output& output) {
    source_.close();
    if (!partial_.empty()) output.add(target_, std::exchange(partial_, {}) + '\n');
}

}  // namespace tool::run
