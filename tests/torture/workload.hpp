#pragma once

#include "torture/operations.hpp"

#include <optional>

namespace torture {

/// One rank's part. Declare it before its runtime, whose end is the last moment at which weft may use its memory.
class Workload {
public:
    struct Loss {
        std::uint32_t rank;
        Time noticed;
    };

    explicit Workload(const Plan& plan) : plan_(plan) {}

    /// Calls `started` once traffic flows. Throws if a contract is broken.
    void run(weft::Runtime& runtime, const std::function<void()>& started = [] {});
    /// Call once the runtime is gone.
    void check_afterwards();

    /// The peers that failed before they had finished.
    [[nodiscard]] std::vector<Loss> losses() const;

private:
    /// Leads each payload, whose other bytes follow from it. Messages that may be given up leave gaps in `number`.
    struct Head {
        std::uint32_t number = 0;
        std::uint32_t sure_before = 0;
    };
    struct Stream {
        Head next_out;
        Head next_in;
        bool has_gap = false;
        bool may_have_gap = false;
    };
    struct Other {
        Stream active;
        Stream tagged;
        std::uint64_t echoes_out = 0;
        std::uint64_t echoes_in = 0;
        std::optional<weft::Descriptor> region;
        bool is_putting = false;
        std::uint64_t adds_posted = 0;
        std::uint64_t adds_done = 0;
        Memory inbox;
        bool said_done = false;
        bool said_last = false;
        std::optional<Time> failed_at;
    };

    void listen();
    void receive_from(std::uint32_t source);
    void note_error(const std::exception_ptr& error);
    void write_payload(std::span<std::byte> payload, const Head& head, std::uint32_t to) const;
    void read_payload(weft::Bytes payload, Stream& stream, std::uint32_t from);

    void take_step();
    void send_burst(std::uint32_t to);
    void send(std::uint32_t to, bool tagged);
    void call(std::uint32_t to);
    void get(std::uint32_t from);
    void put(std::uint32_t to);
    void add(std::uint32_t to);
    void reduce(std::mt19937_64& common);
    void finish(weft::Runtime& runtime);

    template <class Call>
    bool unless_peer_fails(Call call);
    std::size_t some_size(std::mt19937_64& random) const;
    [[nodiscard]] std::size_t slot(std::uint32_t user, std::size_t which) const;

    Plan plan_;
    Verdict verdict_;
    std::mt19937_64 random_{plan_.seed};
    weft::Worker* worker_ = nullptr;
    std::uint32_t rank_ = 0;
    std::vector<Other> others_;
    Memory exposed_;
    std::optional<Operations> operations_;
    std::unique_ptr<weft::Group> team_;
    bool is_closing_ = false;
};

}  // namespace torture
