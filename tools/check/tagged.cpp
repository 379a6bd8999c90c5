// Tagged messages, and the counters that count them.

#include "check/check.hpp"
#include "check/trial.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace tool::check {
namespace {

/// A message's number selects its size, and so its protocol: eager, rendezvous from a copy, or rendezvous from the
/// sender's buffer.
constexpr std::array<std::size_t, 5> tagged_sizes{0, 8, 300, 40'000, 300'000};
constexpr std::size_t tagged_kinds = tagged_sizes.size();

std::size_t tagged_size(std::size_t number) {
    return tagged_sizes[number % tagged_kinds];
}

/// Messages of one size share a tag, which uses all 64 bits.
weft::Tag tag_of(std::size_t number) {
    return {0xfedc'ba98'7654'3200U + number % tagged_kinds};
}

weft::Match match_for(const Trial& trial, std::size_t number) {
    return {trial.previous(), tag_of(number)};
}

void send_tagged(Trial& trial, std::size_t count, weft::Counter* counter = nullptr) {
    for (std::size_t number = 0; number < count; ++number) {
        const weft::Bytes payload = trial.payloads().mine(number, tagged_size(number));
        const weft::SendOptions options{.completion = counter != nullptr ? *counter : trial.tracked()};
        trial.post("a tagged message",
                   [&] { return trial.worker().try_send(trial.next(), tag_of(number), payload, options); });
    }
}

void verify_envelope(Trial& trial, std::size_t number, const weft::Envelope& envelope) {
    const std::string what = trial.label("tagged message", number);
    trial.evidence().expect_number("the source of " + what, trial.previous().value(), envelope.source.rank().value());
    trial.evidence().expect_number("the tag of " + what, tag_of(number).value, envelope.tag.value);
    trial.evidence().expect_number("the size of " + what, tagged_size(number), envelope.size);
}

/// The receive of one numbered message. Create it with `Trial::keep`.
class PostedReceive {
public:
    static PostedReceive& expect(Trial& trial, std::size_t number) {
        return trial.keep<PostedReceive>(trial, number, tagged_size(number));
    }
    PostedReceive(Trial& trial, std::size_t number, std::size_t room)
        : trial_(trial), number_(number), room_(room), memory_(trial.buffer(tagged_size(number) + margin)) {}

    /// `which` is a match or a claim.
    template <class Which>
    PostedReceive& post(const Which& which, weft::Counter* counter = nullptr) {
        weft::ReceiveOptions options{.envelope = &envelope_, .completion = request_};
        if (counter != nullptr) options.completion = *counter;
        trial_.worker().post_receive(which, memory_.first(room_), options);
        return *this;
    }
    PostedReceive& post() { return post(match_for(trial_, number_)); }

    void await(weft::Code code = weft::Code::done) {
        const std::string what = trial_.label("tagged message", number_);
        const weft::Status status = trial_.await(what, request_);
        trial_.evidence().expect_status(what, code, status);
        if (status.code() == code) verify();
    }

    void verify() {
        const std::string what = trial_.label("tagged message", number_);
        verify_envelope(trial_, number_, envelope_);
        trial_.evidence().expect_bytes(what, trial_.payloads().of(trial_.previous(), number_, room_),
                                       memory_.first(room_));
        trial_.evidence().expect_untouched("the memory after " + what, memory_.subspan(room_));
    }

private:
    static constexpr std::size_t margin = 64;

    Trial& trial_;
    std::size_t number_;
    std::size_t room_;
    std::span<std::byte> memory_;
    weft::Envelope envelope_;
    weft::Request request_;
};

weft::Envelope await_unexpected(Trial& trial, std::size_t number) {
    std::optional<weft::Envelope> envelope;
    trial.await(trial.label("tagged message", number), [&] {
        envelope = trial.worker().peek(match_for(trial, number));
        return envelope.has_value();
    });
    return *envelope;
}

weft::Claim await_claim(Trial& trial, std::size_t number) {
    std::optional<weft::Claim> claim;
    trial.await(trial.label("tagged message", number), [&] {
        if (!claim) claim = trial.worker().claim(match_for(trial, number));
        return claim.has_value();
    });
    verify_envelope(trial, number, claim->envelope);
    return *claim;
}

// The first round is posted in reverse, so only tags can match it correctly. The second uses wildcards, so only order
// can.
void expected_messages(Trial& trial) {
    std::vector<PostedReceive*> posted;
    for (std::size_t number = tagged_kinds; number-- > 0;)
        posted.push_back(&PostedReceive::expect(trial, number).post());
    for (std::size_t number = tagged_kinds; number < 2 * tagged_kinds; ++number) {
        posted.push_back(&PostedReceive::expect(trial, number).post(weft::Match{.tag = tag_of(0), .ignore = 0xff}));
    }
    trial.meet();
    send_tagged(trial, posted.size());
    for (PostedReceive* const receive : posted) receive->await();
}

void unexpected_messages(Trial& trial) {
    send_tagged(trial, tagged_kinds);
    await_unexpected(trial, tagged_kinds - 1);
    trial.evidence().expect_number("unexpected messages", tagged_kinds, trial.worker().statistics().tagged_held);
    for (std::size_t number = tagged_kinds; number-- > 0;) PostedReceive::expect(trial, number).post().await();
}

void peek_at_messages(Trial& trial) {
    send_tagged(trial, tagged_kinds);
    for (std::size_t number = 0; number < tagged_kinds; ++number) {
        verify_envelope(trial, number, await_unexpected(trial, number));
        PostedReceive::expect(trial, number).post().await();
        trial.evidence().expect(!trial.worker().peek(match_for(trial, number)),
                                trial.label("a peek still finds the received message", number));
    }
}

void claim_messages(Trial& trial) {
    send_tagged(trial, 2 * tagged_kinds);
    for (std::size_t number = 0; number < tagged_kinds; ++number) {
        const weft::Claim claim = await_claim(trial, number);
        PostedReceive::expect(trial, number + tagged_kinds).post().await();
        PostedReceive::expect(trial, number).post(claim).await();
    }
}

void discard_messages(Trial& trial) {
    send_tagged(trial, 2 * tagged_kinds);
    for (std::size_t number = 0; number < tagged_kinds; ++number) {
        trial.worker().discard(await_claim(trial, number));
        PostedReceive::expect(trial, number + tagged_kinds).post().await();
    }
}

void truncate_messages(Trial& trial) {
    send_tagged(trial, tagged_kinds);
    for (std::size_t number = 0; number < tagged_kinds; ++number) {
        const std::size_t room = tagged_size(number) / 2;
        trial.keep<PostedReceive>(trial, number, room)
            .post()
            .await(room == 0 ? weft::Code::done : weft::Code::truncated);
    }
    send_tagged(trial, tagged_kinds);
    for (std::size_t number = 0; number < tagged_kinds; ++number) PostedReceive::expect(trial, number).post().await();
}

void cancel_receive(Trial& trial) {
    const std::span<std::byte> memory = trial.buffer(tagged_sizes.back());
    weft::Request request;
    const weft::Ticket ticket =
        trial.worker().post_receive({.ignore = ~std::uint64_t{0}}, memory, {.completion = request});
    trial.evidence().expect(trial.worker().cancel(ticket), "a receive that had not matched could not be cancelled");
    trial.evidence().expect_status("the cancelled receive", weft::Code::cancelled,
                                   trial.await("a cancelled receive", request));
    trial.meet();
    send_tagged(trial, tagged_kinds);
    for (std::size_t number = 0; number < tagged_kinds; ++number) PostedReceive::expect(trial, number).post().await();
    trial.evidence().expect_untouched("the buffer of the cancelled receive", memory);
}

// The last receive is too small, so that there is an error to count.
void count_completions(Trial& trial) {
    constexpr std::size_t count = 3 * tagged_kinds;
    weft::Counter sends;
    weft::Counter receives;
    std::vector<PostedReceive*> posted;
    for (std::size_t number = 0; number < count; ++number) {
        const std::size_t room = number + 1 < count ? tagged_size(number) : 1;
        posted.push_back(&trial.keep<PostedReceive>(trial, number, room).post(match_for(trial, number), &receives));
    }
    send_tagged(trial, count, &sends);
    const auto have_ended = [&] { return receives.successes() + receives.errors() == count; };
    if (!trial.worker().wait_until(have_ended, trial.time_left())) trial.give_up("the counter of receives");
    for (PostedReceive* const receive : posted) receive->verify();
    if (!trial.worker().wait(sends, count, trial.time_left())) trial.give_up("the counter of sends");

    trial.meet();
    trial.evidence().expect_number("sends that ended well", count, sends.successes());
    trial.evidence().expect_number("sends that failed", 0, sends.errors());
    trial.evidence().expect_number("receives that ended well", count - 1, receives.successes());
    trial.evidence().expect_number("receives that failed", 1, receives.errors());
    trial.evidence().expect_number("failures that the counter gives as truncated", 1,
                                   receives.status().code() == weft::Code::truncated ? 1 : 0);
}

}  // namespace

Checks tagged_checks() {
    return {
        {"tagged", "posted receives match by tag, by wildcard and in order", expected_messages},
        {"unexpected", "unexpected messages are kept until their receives are posted", unexpected_messages},
        {"peek", "a peek gives the envelope and leaves the message", peek_at_messages},
        {"claim", "a claimed message is kept from other receives", claim_messages},
        {"discard", "a discarded message is gone, and its send ends well", discard_messages},
        {"truncation", "a receive that is too small gets what fits, and no more", truncate_messages},
        {"cancel", "a cancelled receive takes no message", cancel_receive},
        {"counters", "counters count each success and each error once", count_completions},
    };
}

}  // namespace tool::check
