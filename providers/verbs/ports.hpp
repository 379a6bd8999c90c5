#pragma once

#include "verbs/address.hpp"
#include "verbs/handles.hpp"

#include <weft/options.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace weft::detail::verbs {

/// A port of a device, as the settings would have it used.
struct Port {
    /// "mlx5_0 port 1".
    [[nodiscard]] std::string name() const;

    std::string device;
    std::uint8_t number = 0;   // 0 if the objection is to the whole device
    std::string why_unusable;  // why it cannot be used, if so

    PortAddress address = {};  // without what belongs to one worker
    std::uint16_t partition_index = 0;
    std::uint32_t largest_message = 0;
    unsigned speed = 0;  // Mb/s
};

/// Every port on this host: those that can be used come first, the fastest of them first.
std::vector<Port> survey_ports(const Settings& resolved);

/// Throws if the device cannot be opened.
Handle<ibv_context> open_device(const std::string& name);

}  // namespace weft::detail::verbs
