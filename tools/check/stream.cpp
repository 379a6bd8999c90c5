#include "check/stream.hpp"

#include <limits>
#include <string>
#include <utility>

namespace tool::check {

Stream::Stream(Trial& trial, Plan plan)
    : trial_(trial),
      plan_(std::move(plan)),
      source_(trial.previous(), plan_.sending_worker),
      outgoing_(plan_.sizes(trial.outward())),
      incoming_(plan_.sizes(trial.inward())) {
    const auto handler = [this](const weft::Delivery& delivery, weft::Bytes payload) { verify(delivery, payload); };
    trial.runtime().worker(plan_.receiving_worker).on(message, handler, plan_.handler);
}

// The first two immediates are the values that could be mistaken for no immediate.
std::optional<std::uint32_t> Stream::immediate_for(std::size_t number, std::uint32_t random) const {
    if (!plan_.immediates || number % 3 == 2) return std::nullopt;
    if (number < 2) return number == 0 ? 0 : std::numeric_limits<std::uint32_t>::max();
    return random;
}

void Stream::send(std::size_t number, weft::SendOptions options) {
    weft::Worker& worker = trial_.runtime().worker(plan_.sending_worker);
    const weft::Peer target(trial_.next(), plan_.receiving_worker);
    const weft::Bytes payload = trial_.payloads().mine(number, outgoing_.at(number));
    options.immediate = immediate_for(number, trial_.payloads().my_value<std::uint32_t>(number));

    // A send with no options takes a path of its own, which is inline.
    if (!options.immediate && options.buffers.empty() && options.timestamps == nullptr &&
        payload.size() <= trial_.outward().eager_limit) {
        trial_.post("a message", [&] { return worker.try_send(target, message, payload); });
        return;
    }
    options.completion = trial_.tracked();
    trial_.post("a message", [&] { return worker.try_send(target, message, payload, options); });
}

void Stream::send_all() {
    for (std::size_t number = 0; number < outgoing_.size(); ++number) send(number);
}

void Stream::await(std::size_t number) {
    trial_.await(trial_.label("message", number), [&] { return handled_ > number; });
}

// One at a time, so that a failure names the first that is missing.
void Stream::await_all() {
    while (handled_ < incoming_.size()) await(std::min(handled_.load(), incoming_.size() - 1));
}

void Stream::verify(const weft::Delivery& delivery, weft::Bytes payload) {
    Evidence& evidence = trial_.evidence();
    const Payloads& payloads = trial_.payloads();
    const std::size_t number = handled_;
    const std::string what = trial_.label("message", number);
    if (number == incoming_.size()) {
        evidence.expect(false, what + " came, but was never sent");
        return;
    }
    evidence.expect_number("the source of " + what, source_.rank().value(), delivery.source().rank().value());
    evidence.expect_number("the worker of " + what, source_.worker(), delivery.source().worker());
    evidence.expect_bytes(what, payloads.of(source_, number, incoming_[number]), payload);
    evidence.expect_number("the immediate of " + what,
                           immediate_for(number, payloads.value_of<std::uint32_t>(source_, number)),
                           delivery.immediate());
    if (plan_.inspect) plan_.inspect(number, delivery, payload);
    ++handled_;
}

}  // namespace tool::check
