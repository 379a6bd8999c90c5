#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "local/keys.hpp"
#include "local/post.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace weft::detail::local {

/// Reads and writes of a neighbour's memory. One core cannot use all of the memory's bandwidth, so a large one is cut
/// into chunks and the neighbour is asked to help. It takes chunks only if it polls and has no copies of its own, and
/// nothing waits for it unless it has taken one.
class Copier {
public:
    /// Of one read or write.
    static constexpr std::size_t largest = std::size_t{16} << 20U;

    Copier(Neighbours& neighbours, Post& post, Keys& keys) noexcept
        : neighbours_(neighbours), post_(post), keys_(keys) {}

    Status start(Neighbour& neighbour, Direction direction, std::span<std::byte> here, RemoteMemory there,
                 Operation& operation);

    void on_plea(Neighbour& neighbour, Bytes bytes);

    /// Copies a bounded amount, and ends what is over.
    std::size_t advance() { return copies_.empty() && favours_.empty() ? 0 : copy_some(); }

    /// Whether `advance` has anything to do before the neighbours have.
    [[nodiscard]] bool has_work() const noexcept;

    /// Forgets everything. The keys must have been revoked.
    void shut_down() noexcept;

private:
    /// What a helper needs to know, as its owner sees it.
    struct Plea {
        RemoteMemory owners;
        RemoteMemory helpers;
        std::uint64_t size = 0;
        std::uint32_t generation = 0;
        std::uint16_t claims = 0;  // which of the lane's
        std::uint16_t owner_reads = 0;
    };

    struct Copy {
        [[nodiscard]] std::atomic<Claims>& claims() noexcept {
            return lent ? neighbour->out.claims[*lent] : own_claims;
        }

        std::uint64_t id = 0;
        Neighbour* neighbour = nullptr;
        Direction direction = Direction::read;
        std::span<std::byte> here;
        RemoteMemory there;
        Operation* operation = nullptr;
        std::atomic<Claims> own_claims;
        std::optional<std::uint16_t> lent;  // the lane's claims, if help was asked for
        std::unique_ptr<Registration> exposure;
        Status failure;
        Copy* next = nullptr;
    };

    struct Favour {
        std::uint64_t id = 0;
        Neighbour* neighbour = nullptr;
        Plea plea;
        Favour* next = nullptr;
    };

    void ask_for_help(Copy& copy);
    std::size_t copy_some();
    std::size_t copy_own_chunk(Copy& copy);
    std::size_t copy_chunk_for(const Favour& favour);
    void end(Copy& copy);
    [[nodiscard]] static bool is_over(Copy& copy) noexcept;

    Neighbours& neighbours_;
    Post& post_;
    Keys& keys_;
    Pool<Copy> copy_pool_;
    Pool<Favour> favour_pool_;
    List<Copy> copies_;
    List<Favour> favours_;
    std::uint32_t generation_ = 0;
};

}  // namespace weft::detail::local
