#include "probe/end.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace tool::probe {
namespace {

constexpr weft::Message<void> probe_message{1};
constexpr weft::Message<void> question_message{2};
constexpr weft::Message<ServerStamps> answer_message{3};
constexpr weft::Message<weft::Bytes> load_message{4};
constexpr weft::Message<void> finish_message{5};

Nanoseconds in_range(Nanoseconds stamp) {
    if (stamp >= 0 && stamp <= latest_stamp) return stamp;
    throw std::runtime_error(fmt::format("a clock reads {} ns, outside the range from 0 to 2^62", stamp));
}

}  // namespace

End::End(Team& team, const Plan& plan, Seconds step_timeout)
    : team_(team), step_timeout_(std::chrono::duration_cast<Clock::duration>(step_timeout)) {
    for (const std::size_t size : plan.sizes) loads_.emplace_back(size, plan.verify);
    worker().on(probe_message, [this](const weft::Delivery& delivery) {
        arrival_ = Arrival{delivery.immediate(), {delivery.timestamp().value(), host_time()}};
    });
}

Clocks End::agree(const ClockOffer& offer) {
    const std::vector<ClockOffer> offers = team_.gather(offer);
    const ClockOffer& client = offers[client_role];
    const ClockOffer& server = offers[server_role];
    source_ = agree_on_source(client, server);
    // An adapter's tick is a few nanoseconds, far less than a message takes from the host to the wire.
    if (source_ == weft::TimeSource::nic) return {source_, {}};
    return {source_, {in_range(client.host_tick), in_range(server.host_tick)}};
}

void End::await(const weft::Request& request) {
    await([&] { return !request.status().pending(); });
    request.status().throw_if_failed();
}

void End::throw_silent() const {
    throw std::runtime_error(fmt::format("lost the {}: it was silent for the --timeout of {} s",
                                         team_.role() == client_role ? "server" : "client",
                                         Seconds(step_timeout_).count()));
}

// A send's completion stamp may be that of an acknowledgement, which comes after the arrival. Only its start is sure to
// come before.
Nanoseconds End::send_probe(std::uint64_t number) {
    weft::Request sent;
    const weft::Peer peer = other();
    const Nanoseconds before = host_time();
    worker().send_probe(peer, probe_message, static_cast<std::uint32_t>(number), departure_, sent);
    await(sent);
    return in_range(Stamp{departure_.start, before}.on(source_));
}

Nanoseconds End::take_probe(std::uint64_t number) {
    await([this] { return has_probe(); });
    const Arrival arrival = *std::exchange(arrival_, std::nullopt);
    if (arrival.id != static_cast<std::uint32_t>(number)) {
        throw std::runtime_error(fmt::format("another probe came in place of number {}", number));
    }
    return in_range(arrival.stamp.on(source_));
}

Client::Client(Team& team, const Plan& plan, Seconds step_timeout) : End(team, plan, step_timeout) {
    worker().on(answer_message, [this](weft::Peer /*server*/, ServerStamps stamps) { answer_ = stamps; });
}

void Client::send_load() {
    const TestData* const load = load_before(number_);
    if (load == nullptr) return;
    worker().send(other(), load_message, load->payload(client_role, number_), {.completion = load_sent_});
}

Sample Client::probe() {
    Sample sample;
    sample.client_sent = send_probe(number_);
    sample.client_received = take_probe(number_);
    worker().send(other(), question_message);
    await([this] { return answer_.has_value(); });
    const ServerStamps stamps = *std::exchange(answer_, std::nullopt);
    sample.server_received = in_range(stamps.received);
    sample.server_sent = in_range(stamps.sent);
    await(load_sent_);
    if (const TestData* const load = load_before(number_)) sample.load_bytes = load->size();
    ++number_;
    return sample;
}

void Client::finish() {
    await(load_sent_);
    worker().send(other(), finish_message);
}

Server::Server(Team& team, const Plan& plan, Seconds step_timeout)
    : End(team, plan, step_timeout),
      pace_(plan.pace()),
      received_data_(plan.sizes.empty() ? 0 : *std::max_element(plan.sizes.begin(), plan.sizes.end())) {
    worker().on(question_message, [this](weft::Peer /*client*/) { asked_ = true; });
    worker().on(finish_message, [this](weft::Peer /*client*/) { finished_ = true; });
    const auto take_load = [this, verify = plan.verify](weft::Peer /*client*/, weft::Bytes payload) {
        const std::uint64_t number = loads_received_++;
        const TestData* const load = load_before(number);
        if (verify && load != nullptr) load->check("message", client_role, number, payload);
    };
    const auto place = [this](const weft::Offer& /*offer*/) { return std::optional(weft::Placement{received_data_}); };
    worker().on(load_message, take_load, {.place = place});
}

void Server::serve() {
    for (std::uint64_t number = 0;; ++number) {
        await([this] { return has_probe() || finished_; }, pace_);
        if (finished_) return;
        ServerStamps stamps;
        stamps.received = take_probe(number);
        stamps.sent = send_probe(number);
        await([this] { return asked_; });
        asked_ = false;
        worker().send(other(), answer_message, stamps);
    }
}

}  // namespace tool::probe
