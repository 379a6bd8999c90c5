#pragma once

#include "check/trial.hpp"

#include <cstddef>
#include <optional>
#include <span>

namespace tool::check {

/// A region that the previous rank may access, and the descriptor of the next rank's. Create it with `Trial::keep`.
class Window {
public:
    /// The constructor does not wait, so that a check can fill the memory and register handlers before peers use it.
    static Window& open(Trial& trial, std::size_t size) { return trial.keep<Window>(trial, size); }
    Window(Trial& trial, std::size_t size);

    [[nodiscard]] std::span<std::byte> memory() const noexcept { return memory_; }

    /// Gives the previous rank this memory's descriptor, and waits for that of the next.
    const weft::Descriptor& connect();

    void put(std::size_t offset, weft::Bytes bytes, const weft::PutOptions& options);
    void get(std::size_t offset, std::span<std::byte> into, const weft::GetOptions& options);

    /// Returns once this rank's operations have taken effect, and the previous rank's, and the region has closed.
    void close();

private:
    Trial& trial_;
    std::span<std::byte> memory_;
    weft::Region region_;
    std::optional<weft::Descriptor> remote_;
};

}  // namespace tool::check
