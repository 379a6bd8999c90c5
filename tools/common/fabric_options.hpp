#pragma once

#include <weft/options.hpp>

#include <CLI/CLI.hpp>

namespace tool {

inline void add_fabric_options(CLI::App& app, weft::Fabric& fabric) {
    app.add_option("-p,--provider", fabric.provider, "libfabric provider, such as tcp, shm or verbs; or verbs-direct")
        ->type_name("NAME");
    app.add_option("-d,--domain", fabric.domain, "libfabric domain, such as lo or mlx5_0")->type_name("NAME");
    app.add_option("-f,--fabric", fabric.fabric, "libfabric fabric")->type_name("NAME");
}

}  // namespace tool
