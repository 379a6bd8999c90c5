#include "check/window.hpp"

#include <fmt/core.h>

namespace tool::check {
namespace {

constexpr weft::Message<weft::Descriptor> window_offer{2};

}  // namespace

Window::Window(Trial& trial, std::size_t size)
    : trial_(trial), memory_(trial.buffer(size)), region_(trial.worker().register_memory(memory_)) {
    trial.worker().on(window_offer, [this](weft::Peer /*source*/, const weft::Descriptor& next) { remote_ = next; });
}

const weft::Descriptor& Window::connect() {
    trial_.post("a descriptor",
                [this] { return trial_.worker().try_send(trial_.previous(), window_offer, region_.descriptor()); });
    trial_.await(fmt::format("a descriptor from rank {}", trial_.next().value()),
                 [this] { return remote_.has_value(); });
    return *remote_;
}

void Window::put(std::size_t offset, weft::Bytes bytes, const weft::PutOptions& options) {
    trial_.post("a put", [&] { return trial_.worker().try_put(*remote_, offset, bytes, options); });
}

void Window::get(std::size_t offset, std::span<std::byte> into, const weft::GetOptions& options) {
    trial_.post("a get", [&] { return trial_.worker().try_get(*remote_, offset, into, options); });
}

void Window::close() {
    trial_.await_tracked();
    trial_.flush();
    trial_.meet();
    weft::Request request;
    region_.close(request);
    trial_.await("its region to close", request).throw_if_failed();
}

}  // namespace tool::check
