#include "bench/compare/libfabric.hpp"

#include "bench/patterns.hpp"
#include "common/wrong_use.hpp"

#include <fmt/core.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <array>
#include <random>
#include <stdexcept>

namespace tool::bench {
namespace {

void check(long result, const char* call) {
    if (result < 0) throw std::runtime_error(fmt::format("{}: {}", call, fi_strerror(static_cast<int>(-result))));
}

template <class Handle, class Open>
void open(Handle& handle, const char* call, Open open_into) {
    typename Handle::pointer object = nullptr;
    check(open_into(&object), call);
    handle.reset(object);
}

}  // namespace

/// The fastest plain use of libfabric between two processes: small messages by inject, pre-posted receives, and a spin
/// on a completion queue that has no wait object. It shares no code with weft's provider.
///
/// A large message is an RMA write. A write's completion says only that its source is free, so each batch of writes is
/// followed by a small message, which tells the receiver that the data has arrived.
template <>
class Channel<LibfabricBackend> {
public:
    Channel(LibfabricBackend& backend, const Shape& shape, bool needs_rma = false)
        : rma_(needs_rma || shape.size > largest_message),
          buffer_(shape.size, std::byte{1}),
          slot_size_(std::max(rma_ ? 0 : shape.size, sizeof(std::uint64_t))),
          slots_(posted_receives * slot_size_) {
        if (backend.ranks() != 2) throw WrongUse("the tests of bare libfabric need exactly two ranks");
        fi_info& provider = find_provider(backend.provider());
        inject_limit_ = provider.tx_attr->inject_size;
        open_endpoint(provider);
        connect(backend.team(), (provider.domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0);
    }

    void send(std::uint64_t count) {
        fid_ep* const endpoint = endpoint_.get();
        std::byte* const data = buffer_.data();
        const std::size_t size = buffer_.size();
        if (rma_) {
            transfers_ += count;
            post(count, "fi_write", [&] {
                return fi_write(endpoint, data, size, nullptr, peer_, remote_.address, remote_.key, &transfers_);
            });
            reply();
        } else if (size <= inject_limit_) {
            post(count, "fi_inject", [&] { return fi_inject(endpoint, data, size, peer_); });
        } else {
            transfers_ += count;
            post(count, "fi_send", [&] { return fi_send(endpoint, data, size, nullptr, peer_, &transfers_); });
        }
    }

    void read(std::uint64_t count) {
        transfers_ += count;
        post(count, "fi_read", [&] {
            return fi_read(endpoint_.get(), buffer_.data(), buffer_.size(), nullptr, peer_, remote_.address,
                           remote_.key, &transfers_);
        });
        finish();
    }

    void reply() {
        const std::uint64_t payload = 0;
        post(1, "fi_inject", [&] { return fi_inject(endpoint_.get(), &payload, sizeof(payload), peer_); });
    }

    void receive(std::uint64_t count) { await(rma_ ? 1 : count); }
    void await_reply() { await(1); }
    void finish() { await(0); }

private:
    static constexpr std::size_t largest_message = 4096;
    static constexpr std::size_t posted_receives = 128;

    struct Close {
        void operator()(auto* object) const noexcept { fi_close(&object->fid); }
    };
    template <class Object>
    using Handle = std::unique_ptr<Object, Close>;

    struct Address {
        std::array<std::byte, 256> name{};
        std::uint64_t address = 0;  // of the buffer, for RMA
        std::uint64_t key = 0;
    };

    /// Asks for RMA only if it is used, since RMA or its ordering could slow messages down.
    fi_info& find_provider(const weft::ProviderInfo& like) {
        const decltype(info_) hints(fi_allocinfo(), fi_freeinfo);
        hints->caps = FI_MSG;
        if (rma_) {
            hints->caps |= FI_RMA;
            hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAW;
        }
        hints->ep_attr->type = FI_EP_RDM;
        hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
        hints->domain_attr->threading = FI_THREAD_DOMAIN;
        hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
        open(info_, "fi_getinfo",
             [&](auto out) { return fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), out); });
        for (fi_info* entry = info_.get(); entry != nullptr; entry = entry->next) {
            if (like.provider == entry->fabric_attr->prov_name && like.fabric == entry->fabric_attr->name &&
                like.domain == entry->domain_attr->name) {
                return *entry;
            }
        }
        throw std::runtime_error("libfabric does not offer weft's provider to the bare loop");
    }

    void open_endpoint(fi_info& provider) {
        fi_av_attr table{};
        table.type = FI_AV_TABLE;
        fi_cq_attr queue{};
        queue.format = FI_CQ_FORMAT_CONTEXT;
        open(fabric_, "fi_fabric", [&](auto out) { return fi_fabric(provider.fabric_attr, out, nullptr); });
        open(domain_, "fi_domain", [&](auto out) { return fi_domain(fabric_.get(), &provider, out, nullptr); });
        open(addresses_, "fi_av_open", [&](auto out) { return fi_av_open(domain_.get(), &table, out, nullptr); });
        open(completions_, "fi_cq_open", [&](auto out) { return fi_cq_open(domain_.get(), &queue, out, nullptr); });
        open(endpoint_, "fi_endpoint", [&](auto out) { return fi_endpoint(domain_.get(), &provider, out, nullptr); });
        check(fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "fi_ep_bind");
        check(fi_ep_bind(endpoint_.get(), &completions_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
        check(fi_enable(endpoint_.get()), "fi_enable");
        for (std::size_t slot = 0; slot < posted_receives; ++slot) post_receive(&slots_[slot * slot_size_]);
    }

    void connect(Team& team, bool by_virtual_address) {
        Address own;
        std::size_t size = own.name.size();
        check(fi_getname(&endpoint_->fid, own.name.data(), &size), "fi_getname");
        if (rma_) {
            open(region_, "fi_mr_reg", [&](auto out) {
                return fi_mr_reg(domain_.get(), buffer_.data(), buffer_.size(), FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
                                 std::random_device()(), 0, out, nullptr);
            });
            own.address = by_virtual_address ? reinterpret_cast<std::uintptr_t>(buffer_.data()) : 0;
            own.key = fi_mr_key(region_.get());
        }
        remote_ = team.gather(own)[1 - team.role()];
        check(fi_av_insert(addresses_.get(), remote_.name.data(), 1, &peer_, 0, nullptr), "fi_av_insert");
    }

    void post_receive(std::byte* slot) {
        check(fi_recv(endpoint_.get(), slot, slot_size_, nullptr, FI_ADDR_UNSPEC, slot), "fi_recv");
    }

    /// Calls `try_post` until the provider has accepted `count` operations.
    template <class Post>
    void post(std::uint64_t count, const char* call, Post try_post) {
        for (; count != 0; --count) {
            ssize_t result = 0;
            while ((result = try_post()) == -FI_EAGAIN) poll();
            check(result, call);
        }
    }

    /// Spins until `count` more messages have arrived, and every send, write and read has completed.
    void await(std::uint64_t count) {
        awaited_ += count;
        while (received_ < awaited_ || transfers_ != 0) poll();
    }

    // Receives are reposted at the next poll, so that a reply does not wait for that.
    void poll() {
        for (std::byte* const slot : spent_) post_receive(slot);
        spent_.clear();
        std::array<fi_cq_entry, 32> entries;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
        if (count == -FI_EAGAIN) return;
        check(count, "fi_cq_read");
        for (const fi_cq_entry& entry : std::span(entries).first(static_cast<std::size_t>(count))) {
            if (entry.op_context == &transfers_) {
                --transfers_;
            } else {
                spent_.push_back(static_cast<std::byte*>(entry.op_context));
            }
        }
        received_ += spent_.size();
    }

    bool rma_;
    std::vector<std::byte> buffer_;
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
    Address remote_;
    fi_addr_t peer_ = FI_ADDR_UNSPEC;
    std::size_t inject_limit_ = 0;
    std::uint64_t transfers_ = 0;  // pending sends, writes and reads; its address is their context
    std::uint64_t received_ = 0;
    std::uint64_t awaited_ = 0;
};

namespace {

/// Rank 0 reads from rank 1, which polls until one last message tells it to stop, as the target of weft's gets does.
class BareReads {
public:
    BareReads(LibfabricBackend& backend, const Shape& shape)
        : rank_(backend.rank()), window_(shape.window), channel_(backend, shape, true) {}

    void stream(std::uint64_t reads) {
        if (rank_ == 0) {
            in_windows(reads, window_, [&](std::uint64_t length) { channel_.read(length); });
            channel_.reply();
        } else {
            channel_.await_reply();
        }
    }

private:
    std::uint32_t rank_;
    std::uint64_t window_;
    Channel<LibfabricBackend> channel_;
};

}  // namespace

std::vector<Test> libfabric_tests() {
    std::vector<Test> tests = portable_tests<LibfabricBackend>();
    tests.push_back({"get", "the rate of RMA reads", workload_of<LibfabricBackend, BareReads>, 64});
    return tests;
}

}  // namespace tool::bench
