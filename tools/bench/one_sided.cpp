#include "bench/one_sided.hpp"

namespace tool::bench {
namespace {

/// Has the target check that many slots, from the first.
constexpr weft::Call<std::uint64_t, void> check_slots{4};

}  // namespace

Puts::Puts(Bench& bench, const Shape& shape)
    : bench_(bench),
      shape_(shape),
      pipeline_(bench, shape.depth()),
      pattern_(shape.size, shape.verify),
      landing_(shape.size, shape.verify, shape.depth()),
      source_(bench.worker().register_memory(pattern_.memory(), {.rights = weft::Rights::none})),
      target_(bench, landing_.memory()) {
    bench_.worker().on(check_slots, [this](weft::Peer /*source*/, std::uint64_t count) { check(count); });
}

Puts::~Puts() {
    bench_.worker().off(check_slots);
}

void Puts::put(std::uint64_t count, Until until) {
    pipeline_.run(count, [&](std::size_t slot, weft::Request& request) {
        weft::PutOptions options{.region = &source_};
        (until == Until::visible ? options.remote_completion : options.completion) = request;
        bench_.worker().put(target_.descriptor(), landing_.offset(slot), pattern_.payload(Target::initiator, number_++),
                            options);
    });
}

void Puts::have_checked(std::uint64_t count) {
    if (!shape_.verify) return;
    weft::Request checked;
    bench_.worker().call(target_.owner_peer(), check_slots, count, {.completion = checked});
    await(bench_, checked);
}

void Puts::check(std::uint64_t count) {
    for (std::size_t slot = 0; slot < count; ++slot) {
        pattern_.check("put", Target::initiator, number_++, landing_[slot]);
        landing_.spoil(slot);
    }
}

void Puts::one_by_one(std::uint64_t puts, Histogram* histogram) {
    target_.run([&] {
        repeat(puts, histogram, [&] {
            put(1, Until::visible);
            have_checked(1);
        });
    });
}

// `flush` waits inside weft, so a tool that sleeps in its own epoll asks for each remote completion instead. A slot is
// checked before it is used again, so a verified window has no more puts than there are slots.
void Puts::stream(std::uint64_t puts) {
    const Until until = bench_.own_epoll() ? Until::visible : Until::sent;
    target_.run([&] {
        in_windows(puts, shape_.verify ? pipeline_.depth() : shape_.window, [&](std::uint64_t length) {
            put(length, until);
            if (until == Until::sent) bench_.worker().flush();
            have_checked(length);
        });
    });
}

Gets::Gets(Bench& bench, const Shape& shape)
    : bench_(bench),
      shape_(shape),
      pipeline_(bench, shape.depth()),
      pattern_(shape.size, shape.verify),
      landing_(shape.size, shape.verify, shape.depth()),
      destination_(bench.worker().register_memory(landing_.memory(), {.rights = weft::Rights::none})),
      target_(bench, pattern_.memory()) {}

void Gets::get(std::uint64_t count) {
    const auto post = [&](std::size_t slot, weft::Request& request) {
        bench_.worker().get(target_.descriptor(), pattern_.offset(Target::owner, posted_++), landing_[slot],
                            {.completion = request, .region = &destination_});
    };
    pipeline_.run(count, post, [&](std::size_t slot) {
        if (!shape_.verify) return;
        pattern_.check("get", Target::owner, checked_++, landing_[slot]);
        landing_.spoil(slot);
    });
}

void Gets::one_by_one(std::uint64_t gets, Histogram* histogram) {
    target_.run([&] { repeat(gets, histogram, [&] { get(1); }); });
}

void Gets::stream(std::uint64_t gets) {
    target_.run([&] { in_windows(gets, shape_.window, [&](std::uint64_t length) { get(length); }); });
}

}  // namespace tool::bench
