#pragma once

#include "protocol/toolkit.hpp"
#include "wire/items.hpp"

#include <cstddef>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weft::detail {

/// Fetches the manifests that do not fit a frame, one at a time for each peer, while their records wait in the inbox.
class Manifests {
public:
    explicit Manifests(const Toolkit& kit) noexcept : kit_(kit) {}

    /// Nothing until it has come, and no bytes if it cannot. Call `release` once it has been used.
    std::optional<Bytes> fetch(PeerState& peer, const wire::Extent& extent) {
        if (const auto found = by_peer_.find(peer.index); found != by_peer_.end()) {
            if (found->second.status.pending()) return std::nullopt;
            return found->second.status.done() ? Bytes(found->second.bytes) : Bytes();
        }
        if (bytes_ != 0 && bytes_ + extent.size > kit_.context.limits.allocation_limit) return std::nullopt;
        Manifest& manifest = by_peer_[peer.index];
        manifest.bytes.resize(extent.size);
        bytes_ += extent.size;
        kit_.mover.read(peer, FarMemory::in(extent), manifest.bytes, {},
                        [this, &peer, &manifest, transfer = extent.transfer](const Status& status) {
                            manifest.status = status;
                            changed_ = true;
                            kit_.finish(peer, transfer, status);
                        });
        return std::nullopt;
    }

    void release(const PeerState& peer) {
        bytes_ -= by_peer_.at(peer.index).bytes.size();
        by_peer_.erase(peer.index);
        changed_ = true;
    }

    /// Whether a record that waited may now go on.
    [[nodiscard]] bool changed() const noexcept { return changed_; }
    bool take_change() noexcept { return std::exchange(changed_, false); }

private:
    struct Manifest {
        std::vector<std::byte> bytes;
        Status status = Code::pending;
    };

    Toolkit kit_;
    std::unordered_map<PeerIndex, Manifest> by_peer_;
    std::size_t bytes_ = 0;
    bool changed_ = false;
};

}  // namespace weft::detail
