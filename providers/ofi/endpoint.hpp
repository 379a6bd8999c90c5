#pragma once

#include "base/secrets.hpp"
#include "ofi/handles.hpp"
#include "ofi/quirks.hpp"
#include "transport/transport.hpp"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <string_view>

namespace weft::detail::ofi {

/// The libfabric objects of one worker. They are declared in the order that closes them correctly.
struct Endpoint {
    /// Opens the endpoint too, unless the options put that off. Throws, naming the likely cause.
    Endpoint(const fi_info& entry, const TransportOptions& options, std::string_view job_name);

    /// Opens and enables the endpoint. Throws.
    void open_endpoint();

    /// Throws if `result` is an error, with the likely cause.
    void check(long result, std::string_view call) const;

    std::size_t job_size;
    Info info;
    Quirks quirks;
    ProviderInfo features;
    std::size_t largest_frame;
    int wait_descriptor = -1;
    std::string file_prefix;  // of this process's endpoints, where they are files

    Handle<fid_fabric> fabric;
    Handle<fid_eq> events;  // null where none is needed
    Handle<fid_domain> domain;
    Handle<fid_av> addresses;
    Handle<fid_cq> completions;
    Handle<fid_ep> endpoint;

private:
    void open_completions(bool with_descriptor);
    void set_minimum() const;
    [[nodiscard]] bool emulates_reads() const;
};

}  // namespace weft::detail::ofi
