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

/// The fastest plain use of libfabric between two processes: small messages by inject, receives posted ahead, RMA with
/// the default completions, and a spin on a queue that has no wait object. It shares no code with weft's provider.
class BareEndpoint {
public:
    /// An endpoint for messages asks for nothing more, in case RMA or its ordering should slow them.
    enum class Use : std::uint8_t { messages, rma };

    using Address = std::array<std::byte, 256>;

    struct Remote {
        std::uint64_t address = 0;
        std::uint64_t key = 0;
    };

    static constexpr std::size_t largest_message = 4096;

    /// Opens the provider and domain that weft is using, to receive messages of up to `size` bytes.
    BareEndpoint(const weft::ProviderInfo& like, Use use, std::size_t size = sizeof(std::uint64_t));

    [[nodiscard]] Address address() const;
    void connect(const Address& address);

    /// Lets the peer write and read this memory, in place of any other. It must outlive the endpoint.
    Remote expose(std::span<std::byte> memory);

    /// Posts `count` at once and does not wait for them. A message that is sent next arrives after their data.
    void write(std::span<const std::byte> from, Remote to, std::uint64_t count);

    /// Posts `count` at once, and spins until all have their data.
    void read(std::span<std::byte> into, Remote from, std::uint64_t count);

    void send();

    /// The bytes must stay until the next `receive` has returned.
    void send(std::span<const std::byte> bytes);

    /// Spins until `count` more messages have come, and all sends and writes have ended.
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

    template <class Post>
    void until_accepted(const char* call, Post post);
    void post(std::byte* slot);
    void poll();

    std::size_t slot_size_;
    std::vector<std::byte> slots_;
    std::vector<std::byte*> spent_;
    std::unique_ptr<fi_info, decltype(&fi_freeinfo)> info_{nullptr, fi_freeinfo};
    Handle<fid_fabric> fabric_;
    Handle<fid_domain> domain_;
    Handle<fid_mr> region_;
    Handle<fid_av> addresses_;
    Handle<fid_cq> completions_;
    Handle<fid_ep> endpoint_;
    fi_addr_t peer_ = FI_ADDR_UNSPEC;
    std::size_t inject_limit_ = 0;
    bool by_address_ = false;
    std::uint64_t transfers_ = 0;  // that are pending; its address is their context
    std::uint64_t received_ = 0;
    std::uint64_t awaited_ = 0;
};

}  // namespace tool::compare
