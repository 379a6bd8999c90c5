#pragma once

#include <weft/info.hpp>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace tool::compare {

/// The fastest plain use of libfabric for 8-byte messages between two processes: inject, receives posted ahead, and a
/// spin on a completion queue that has no wait object. It shares no code with weft's provider.
class BareEndpoint {
public:
    /// Opens the provider and domain that weft is using.
    explicit BareEndpoint(const weft::ProviderInfo& like);

    [[nodiscard]] std::vector<std::byte> address() const;
    void connect(std::span<const std::byte> address);

    void send();

    /// Spins until `count` more messages have come.
    void receive(std::uint64_t count);

private:
    struct Close {
        template <class Object>
        void operator()(Object* object) const noexcept {
            fi_close(&object->fid);
        }
    };
    template <class Object>
    using Handle = std::unique_ptr<Object, Close>;

    void post(std::uint64_t& slot);
    void poll();

    std::array<std::uint64_t, 128> slots_{};
    std::vector<std::uint64_t*> spent_;
    std::unique_ptr<fi_info, decltype(&fi_freeinfo)> info_{nullptr, fi_freeinfo};
    Handle<fid_fabric> fabric_;
    Handle<fid_domain> domain_;
    Handle<fid_av> addresses_;
    Handle<fid_cq> completions_;
    Handle<fid_ep> endpoint_;
    fi_addr_t peer_ = FI_ADDR_UNSPEC;
    std::uint64_t received_ = 0;
    std::uint64_t awaited_ = 0;
};

}  // namespace tool::compare
