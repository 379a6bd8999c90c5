#pragma once

#include <weft/options.hpp>

#include <fmt/core.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <cstdlib>
#include <string_view>

// For the tools that open a runtime.
namespace tool {

/// Known before the runtime is, so that `--help` under a launcher is printed once. Where launchers are nested it asks
/// the innermost, as the runtime does.
inline bool is_first_rank() {
    const auto variable = [](const char* name) {
        const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
        return std::string_view(value != nullptr ? value : "");
    };
    const char* const inner_pmix = variable("PMIX_NAMESPACE").starts_with("slurm.") ? "" : "PMIX_RANK";
    for (const char* const name : {"WEFT_RANK", inner_pmix, "PMI_ID", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"}) {
        if (!variable(name).empty()) return variable(name) == "0";
    }
    return true;
}

inline void add_fabric_options(CLI::App& app, weft::Fabric& fabric) {
    app.add_option("-p,--provider", fabric.provider, "libfabric provider, such as tcp, shm or verbs")
        ->type_name("NAME");
    app.add_option("-d,--domain", fabric.domain, "libfabric domain, such as lo or mlx5_0")->type_name("NAME");
    app.add_option("-f,--fabric", fabric.fabric, "libfabric fabric")->type_name("NAME");
}

using Json = nlohmann::ordered_json;

inline void print_json(const Json& object) {
    fmt::print("{}\n", object.dump(-1, ' ', false, Json::error_handler_t::replace));
    static_cast<void>(std::fflush(stdout));
}

}  // namespace tool
