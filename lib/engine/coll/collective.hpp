#pragma once

#include "engine/coll/group_collectives.hpp"

#include <limits>
#include <utility>

// The operation of a collective call, and what else the source files of `GroupCollectives` share.
namespace weft::detail {

// Members are at most `most_calls_ahead` apart. Twice that also covers their records that are still on the way.
inline constexpr std::uint64_t calls_remembered = 2 * most_calls_ahead;
inline constexpr std::uint32_t probe_label = std::numeric_limits<std::uint32_t>::max();

// The sizes of an alltoall are not in its signature. The mistake may be this member's, so only it fails.
inline Status wrong_size(const PeerState& sender, std::size_t sent, std::size_t room) {
    return failure(Code::wrong_size, name_of(sender.id), " sent ", sent,
                   " bytes in a collective, and this member's buffer for them has ", room);
}

/// Its children carry the steps that are too large for a frame. Only the first of a group's queue is ever resumed.
class GroupCollectives::Collective final : public Op, public ListNode<Collective> {
public:
    Collective(GroupCollectives& group, CollectiveArgs&& arguments, std::uint64_t number) noexcept
        : args(std::move(arguments)), group_(group), number_(number) {}

    [[nodiscard]] bool is_quiescence() const noexcept { return args.kind >= CollectiveKind::quiesce; }
    [[nodiscard]] std::string name() const {
        return concat(detail::describe(signature_of(args)), " (collective ", number_, ')');
    }

    [[nodiscard]] std::string describe() const override {
        return concat(name(), " at ", name_of(group_.peer_of(group_.members_->own).id));
    }
    void explain(Explanation& explanation) const override {
        if (is_current()) group_.explain(*this, explanation);
    }
    void resume() override { group_.advance(); }
    void on_child_end() override {
        if (children.empty()) group_.ops_.schedule(*this);
    }

    // One that is still queued breaks the group when its turn comes, so that those before it can go on.
    void on_abort(const Status& status) override {
        breaks_group = true;
        if (is_current()) group_.abort({.call = group_.call_, .and_later = 1}, status);
    }

    // The member that declined or withdrew has failed the call. It says why in a record that this one has overtaken.
    Status on_refusal(const Status& /*reason*/) override {
        return detail::failure(Code::peer_failed, name(), " has failed at another member");
    }

    CollectiveArgs args;
    bool breaks_group = false;

private:
    [[nodiscard]] bool is_current() const noexcept { return &group_.current() == this; }

    GroupCollectives& group_;
    std::uint64_t number_;
};

inline GroupCollectives::Collective& GroupCollectives::current() const noexcept {
    return queue_.front();
}

}  // namespace weft::detail
