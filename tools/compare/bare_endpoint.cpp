#include "compare/bare_endpoint.hpp"

#include <fmt/core.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <random>
#include <stdexcept>

namespace tool::compare {
namespace {

constexpr std::size_t posted_receives = 128;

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

BareEndpoint::BareEndpoint(const weft::ProviderInfo& like, Use use, std::size_t size)
    : slot_size_(std::max(size, sizeof(std::uint64_t))), slots_(posted_receives * slot_size_) {
    const decltype(info_) hints(fi_allocinfo(), fi_freeinfo);
    hints->caps = FI_MSG;
    if (use == Use::rma) {
        hints->caps |= FI_RMA;
        hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAW;
    }
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    open(info_, "fi_getinfo",
         [&](auto out) { return fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), out); });
    fi_info* entry = info_.get();
    while (entry != nullptr && (like.provider != entry->fabric_attr->prov_name ||
                                like.fabric != entry->fabric_attr->name || like.domain != entry->domain_attr->name)) {
        entry = entry->next;
    }
    if (entry == nullptr) throw std::runtime_error("libfabric does not offer weft's provider to the bare loop");
    inject_limit_ = entry->tx_attr->inject_size;
    by_address_ = (entry->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;

    fi_av_attr table{};
    table.type = FI_AV_TABLE;
    fi_cq_attr queue{};
    queue.format = FI_CQ_FORMAT_CONTEXT;
    open(fabric_, "fi_fabric", [&](auto out) { return fi_fabric(entry->fabric_attr, out, nullptr); });
    open(domain_, "fi_domain", [&](auto out) { return fi_domain(fabric_.get(), entry, out, nullptr); });
    open(addresses_, "fi_av_open", [&](auto out) { return fi_av_open(domain_.get(), &table, out, nullptr); });
    open(completions_, "fi_cq_open", [&](auto out) { return fi_cq_open(domain_.get(), &queue, out, nullptr); });
    open(endpoint_, "fi_endpoint", [&](auto out) { return fi_endpoint(domain_.get(), entry, out, nullptr); });
    check(fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "fi_ep_bind");
    check(fi_ep_bind(endpoint_.get(), &completions_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    check(fi_enable(endpoint_.get()), "fi_enable");
    for (std::size_t slot = 0; slot < posted_receives; ++slot) post(&slots_[slot * slot_size_]);
}

BareEndpoint::Address BareEndpoint::address() const {
    Address address{};
    std::size_t size = address.size();
    check(fi_getname(&endpoint_->fid, address.data(), &size), "fi_getname");
    return address;
}

void BareEndpoint::connect(const Address& address) {
    check(fi_av_insert(addresses_.get(), address.data(), 1, &peer_, 0, nullptr), "fi_av_insert");
}

BareEndpoint::Remote BareEndpoint::expose(std::span<std::byte> memory) {
    std::random_device random;
    open(region_, "fi_mr_reg", [&](auto out) {
        return fi_mr_reg(domain_.get(), memory.data(), memory.size(), FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
                         std::uniform_int_distribution<std::uint32_t>()(random), 0, out, nullptr);
    });
    return {by_address_ ? reinterpret_cast<std::uintptr_t>(memory.data()) : 0, fi_mr_key(region_.get())};
}

void BareEndpoint::post(std::byte* slot) {
    check(fi_recv(endpoint_.get(), slot, slot_size_, nullptr, FI_ADDR_UNSPEC, slot), "fi_recv");
}

// Receives are posted again at the next poll, so that a reply does not wait for that.
void BareEndpoint::poll() {
    for (std::byte* const slot : spent_) post(slot);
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

template <class Post>
void BareEndpoint::until_accepted(const char* call, Post post) {
    ssize_t result = 0;
    while ((result = post()) == -FI_EAGAIN) poll();
    check(result, call);
}

void BareEndpoint::write(std::span<const std::byte> from, Remote to, std::uint64_t count) {
    for (transfers_ += count; count != 0; --count) {
        until_accepted("fi_write", [&] {
            return fi_write(endpoint_.get(), from.data(), from.size(), nullptr, peer_, to.address, to.key, &transfers_);
        });
    }
}

void BareEndpoint::read(std::span<std::byte> into, Remote from, std::uint64_t count) {
    for (transfers_ += count; count != 0; --count) {
        until_accepted("fi_read", [&] {
            return fi_read(endpoint_.get(), into.data(), into.size(), nullptr, peer_, from.address, from.key,
                           &transfers_);
        });
    }
    while (transfers_ != 0) poll();
}

void BareEndpoint::send() {
    const std::uint64_t payload = 0;
    until_accepted("fi_inject", [&] { return fi_inject(endpoint_.get(), &payload, sizeof(payload), peer_); });
}

void BareEndpoint::send(std::span<const std::byte> bytes) {
    if (bytes.size() <= inject_limit_) {
        until_accepted("fi_inject", [&] { return fi_inject(endpoint_.get(), bytes.data(), bytes.size(), peer_); });
        return;
    }
    ++transfers_;
    until_accepted("fi_send",
                   [&] { return fi_send(endpoint_.get(), bytes.data(), bytes.size(), nullptr, peer_, &transfers_); });
}

void BareEndpoint::receive(std::uint64_t count) {
    awaited_ += count;
    while (received_ < awaited_ || transfers_ != 0) poll();
}

}  // namespace tool::compare
