#include "local/neighbourhood.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace weft::detail::local {
namespace {

Layout layout_for(const Neighbourhood::Plan& plan) {
    const std::size_t places = plan.ranks.size() * plan.workers;
    const std::size_t slots = std::clamp<std::size_t>(plan.slot_bytes / places / sizeof(Slot), least_slots, most_slots);
    return {.workers = plan.workers,
            .places = static_cast<std::uint32_t>(places),
            .slots = static_cast<std::uint32_t>(std::bit_floor(slots)),
            .frame_limit = static_cast<std::uint32_t>(plan.frame_limit),
            .frame_bytes = plan.frame_bytes};
}

}  // namespace

Neighbourhood::Neighbourhood(Plan plan)
    : plan_(std::move(plan)),
      own_{Segment(layout_for(plan_))},
      places_(std::size_t{plan_.job_size} * plan_.workers, nowhere) {
    own_.copy_error = own_.segment.probe_owner();
    bells_.reserve(plan_.workers);
    for (std::uint32_t worker = 0; worker < plan_.workers; ++worker) {
        bells_.emplace_back(Bell::Name{own_.segment.invitation().nonce, worker});
    }
    for (Place place = 0; place < size(); ++place) places_[peer_at(place)] = place;
}

std::string Neighbourhood::invitation() const {
    return struct_as_text(own_.segment.invitation());
}

void Neighbourhood::join(std::span<const std::string> invitations) {
    for (std::size_t index = 0; index < plan_.ranks.size(); ++index) {
        if (plan_.ranks[index] == plan_.own_rank) {
            processes_.push_back(&own_);
            continue;
        }
        Invitation invitation;
        if (invitations[index].size() == sizeof(invitation)) {
            std::memcpy(&invitation, invitations[index].data(), sizeof(invitation));
        }
        if (invitation.layout.places != size() || invitation.layout.workers != plan_.workers) {
            fail(Code::launch_failed, "the job's allgather returned damaged data");
        }
        Process& process = others_.emplace_back(Process{Segment(invitation)});
        process.copy_error = process.segment.probe_owner();
        processes_.push_back(&process);
    }
}

std::string Neighbourhood::why_two_copies() const {
    for (std::size_t index = 0; index < processes_.size(); ++index) {
        if (const int error = processes_[index]->copy_error; error != 0) {
            return concat("large data is copied twice, since process_vm_readv of rank ", plan_.ranks[index],
                          " failed: ", describe_errno(error));
        }
    }
    return {};
}

}  // namespace weft::detail::local
