// A kind of operation of which the engine knows nothing. It shows what a new kind must write, and what it is given.

#include "support/cluster.hpp"
#include "support/pattern.hpp"

#include <array>

using namespace weft::detail;

namespace {

/// Appends a buffer to a journal that its target keeps.
class Journal final : public Module {
public:
    static constexpr unsigned module = 15;
    static constexpr weft::wire::Kind append_record = weft::wire::first_kind_of(module);  // an RTS

    Journal(ModuleTable& table, Ops& ops, Outbox& outbox, Rendezvous& rendezvous)
        : Module(table, module, [](weft::wire::Kind /*kind*/) noexcept { return "journal"; }),
          ops_(ops),
          outbox_(outbox),
          rendezvous_(rendezvous) {}

    weft::Status append(PeerState& peer, weft::Bytes entry, const Post& call) {
        if (!outbox_.admits(peer, call.origin, Ops::footprint)) return weft::Code::retry;
        OpSpec spec = call.spec(&peer, Scope::flush, Ops::footprint);
        spec.buffer = TypedBuffer::to_read(entry);
        const Rts rts = rendezvous_.expose(ops_.start<Append>(spec));
        outbox_.post(peer, Item::of(append_record, 0, rts), Origin::internal);
        return weft::Code::pending;
    }

    bool on_message(const Received& received) override {
        return received.decode<Rts>([&](const Rts& rts) {
            auto& fetch = ops_.start<Fetch>({.peer = &received.peer, .scope = Scope::quiesce}, *this, rts.size);
            rendezvous_.receive(fetch, received.peer, rts, TypedBuffer::to_write(fetch.entry));
            ops_.finish(fetch);
            return true;
        });
    }

    std::vector<std::vector<std::byte>> entries;

private:
    struct Append final : Source {
        [[nodiscard]] std::string describe() const override { return "an append"; }
    };

    struct Fetch final : Op {
        Fetch(Journal& owner, std::size_t size) : journal(owner), entry(size) {}
        void on_end() override {
            if (!failed()) journal.entries.push_back(std::move(entry));
        }

        Journal& journal;
        std::vector<std::byte> entry;
    };

    Ops& ops_;
    Outbox& outbox_;
    Rendezvous& rendezvous_;
};

/// What would be the kind's row in `Modules`.
Journal journal_of(Engine& engine) {
    const EngineParts& parts = engine.modules().parts;
    return {parts.table, parts.ops, parts.channel.outbox, parts.rendezvous};
}

/// Rank 0 has posted an append to rank 1, which has had no turn yet.
struct Appending {
    explicit Appending(bool rma, Time deadline = never) : network(0, {.rma = rma}) {
        const Post call{ended, Origin::program, deadline};
        const auto append = [&](PeerState& peer) { return journals[0].append(peer, entry, call); };
        REQUIRE(cluster[0].post_to(cluster.job(0), weft::Rank(1), call, append).pending());
    }
    ~Appending() {
        for (std::size_t index = 0; index < journals.size(); ++index) cluster.destroy(index);
    }
    Appending(const Appending&) = delete;
    Appending& operator=(const Appending&) = delete;

    std::vector<std::byte> entry = test::pattern(300'000, 0);
    weft::Request request;
    weft::Completion ended = request;
    sim::Network network;
    test::Cluster cluster{network, 2, {}};
    std::array<Journal, 2> journals{journal_of(cluster[0]), journal_of(cluster[1])};
};

}  // namespace

TEST_CASE("a new kind of operation gets the rendezvous, and flush and quiesce wait for it") {
    const bool rma = GENERATE(true, false);
    const bool flushes = GENERATE(true, false);
    Appending job(rma);
    weft::Request flushed;
    if (flushes) REQUIRE(job.cluster[0].flush({flushed}).pending());
    REQUIRE((flushes ? job.cluster.run_until([&] { return flushed.status().done(); }) : job.cluster.quiesce()));
    CHECK(job.request.status().done());
    CHECK((job.journals[1].entries == std::vector(1, job.entry)));
    CHECK((job.cluster[1].statistics().reads != 0) == rma);
    CHECK(job.cluster[0].statistics().backlog_bytes == 0);
}

TEST_CASE("a new kind of operation can be explained, cancelled and timed out") {
    const bool cancels = GENERATE(true, false);
    Appending job(false, Time(10));
    CHECK(job.cluster[0].explain().lines() == std::vector<std::string>{"an append has no answer, never heard from"});
    CHECK((cancels ? job.cluster[0].ops().cancel(job.request) : job.cluster[0].ops().expire(Time(10)) == 1));
    CHECK(job.request.status().message() == (cancels ? "an append was cancelled" : "an append timed out"));
    CHECK(job.cluster.quiesce());
    CHECK(job.journals[1].entries.empty());
}

TEST_CASE("a new kind of operation ends when its peer fails") {
    Appending job(GENERATE(true, false));
    job.cluster[0].peers().fail(job.cluster[0].peers().at(1), "it has died");
    job.cluster[0].progress({});
    CHECK(job.request.status().code() == weft::Code::peer_failed);
    CHECK(job.cluster[0].statistics().backlog_bytes == 0);
}

TEST_CASE("two kinds of operation cannot have one number") {
    Appending job(false);
    CHECK_THROWS_WITH(journal_of(job.cluster[0]), "two modules have the number 15");
}
