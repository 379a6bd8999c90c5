#pragma once

#include <weft/connection.hpp>
#include <weft/peer.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace weft {

enum class Progress : std::uint8_t {
    manual,  ///< Only calls into weft move data. There is no helper thread.
    thread,  ///< A thread for each worker moves data and credit too. It runs no handlers.
    helper,  ///< A sleeping thread moves data for any worker that the program has left alone for a few milliseconds.
};

enum class Wait : std::uint8_t {
    adaptive,  ///< Spin briefly, then sleep.
    spin,
    yield,
    sleep,
};

enum class Backend : std::uint8_t {
    ofi,    ///< libfabric.
    verbs,  ///< rdma-core directly, which has the adapter's timestamps. It is a feature of the build.
};

enum class Timestamps : std::uint8_t {
    off,
    on,  ///< The adapter's where it has them, and otherwise the host's.
    host,
    nic,  ///< Start-up fails where the adapter has none.
};

/// Whether the workers of a host talk through shared memory.
enum class Local : std::uint8_t {
    automatic,  ///< On, unless a provider was named and the whole job is on one host.
    on,
    off,
};

enum class LogLevel : std::uint8_t { off, warn, info };

/// Each field has a variable, `WEFT_` and its name in capitals. A field that is set wins over its variable, and that
/// over the default. docs/settings.md and `weft-info --settings` give the meanings, ranges and defaults.
struct Settings {
    std::optional<Progress> progress = {};
    std::optional<Wait> wait = {};
    std::optional<bool> aggregate = {};
    std::optional<std::size_t> memory = {};
    std::optional<std::size_t> backlog = {};
    std::optional<std::size_t> frame_limit = {};
    std::optional<std::size_t> receive_buffers = {};
    std::optional<std::size_t> receive_buffer_size = {};
    std::optional<std::size_t> allocation_limit = {};
    std::optional<std::size_t> tag_budget = {};
    std::optional<std::chrono::nanoseconds> close_timeout = {};  ///< 0 for "auto".
    // Where these variables are "off", their fields are 0.
    std::optional<std::chrono::nanoseconds> silence_limit = {};
    std::optional<std::chrono::nanoseconds> explain_after = {};
    std::optional<std::string> key = {};
    std::optional<bool> authentication = {};
    std::optional<LogLevel> log = {};
    std::optional<bool> stats = {};
    std::optional<std::string> trace = {};
    std::optional<std::size_t> trace_memory = {};
    std::optional<bool> multi_receive = {};
    std::optional<bool> cq_data = {};
    std::optional<bool> rma = {};
    std::optional<bool> wait_descriptor = {};
    std::optional<Timestamps> timestamps = {};
    std::optional<Local> local = {};
    std::optional<std::string> rails = {};
    std::optional<Backend> backend = {};
    // For `Backend::verbs`. Where a variable may be "auto", its field may be -1.
    std::optional<std::string> verbs_device = {};
    std::optional<int> verbs_port = {};
    std::optional<int> verbs_gid_index = {};
    std::optional<int> verbs_mtu = {};
    std::optional<int> verbs_service_level = {};
    std::optional<int> verbs_partition_key = {};
    std::optional<int> verbs_traffic_class = {};
    std::optional<int> verbs_hop_limit = {};
};

/// Which libfabric provider to use, by the names that `fi_info` prints. Empty leaves the choice to weft.
/// `FI_PROVIDER` applies as well: libfabric hides whatever that variable excludes.
struct Fabric {
    std::string provider = {};
    std::string fabric = {};
    std::string domain = {};
};

/// A job that the host program has started in its own way.
struct Job {
    Rank rank;
    std::uint32_t size = 1;
    /// Gathers `mine`, of one size on every rank, into `all` in rank order. Called only while the runtime is being
    /// constructed. It carries the job's secrets, so others must not be able to read it.
    std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)> allgather = {};
};

struct Options {
    Settings settings = {};
    Fabric fabric = {};
    /// Without it the runtime joins the job that its launcher started, or else runs alone.
    std::optional<Job> job = {};
    /// Workers in this process, from 1 to 1024 and the same on every rank.
    std::uint16_t workers = 1;
    /// Let any number of threads use a worker at once. Every call then takes that worker's lock.
    bool shared_workers = false;
    Connections connections = {};
};

}  // namespace weft
