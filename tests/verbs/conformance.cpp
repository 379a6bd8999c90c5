// Linked with the conformance suite, whose ranks all find this one adapter.

#include "standin/standin.hpp"

#include <cstdlib>

namespace {

struct Installation {
    Installation() noexcept {
        const standin::Port port{.gids = {{"fe80::1", IBV_GID_TYPE_ROCE_V1}, {"10.0.0.1"}}};
        standin::plug_in({{.name = "mlx5_0", .ports = {port}, .clock = standin::Clock{.runs = true}}});
    }
    Installation(const Installation&) = delete;
    Installation& operator=(const Installation&) = delete;
    ~Installation() {
        if (!standin::unplug().empty()) std::_Exit(1);  // each has been printed
    }
} const installation;

}  // namespace
