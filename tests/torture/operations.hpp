#pragma once

#include "support/pattern.hpp"

#include <weft/runtime.hpp>
#include <weft/simulation.hpp>

#include <deque>
#include <functional>
#include <random>
#include <stdexcept>
#include <string>

// Random operations, checked against weft's contracts, for simulated ranks and real ones alike.
namespace torture {

using Memory = std::vector<std::byte>;
using Time = std::chrono::nanoseconds;

struct Plan {
    std::uint64_t seed = 0;  // the same on every rank
    std::size_t steps = 0;
    std::size_t largest_payload = 0;
    Time longest_timeout{};
    /// How late after its deadline an operation may end. Only virtual time can promise anything.
    Time lateness = weft::forever;
    bool peers_may_fail = false;
};

/// Written over a source once its operation has ended, so that a later read of it shows at the peer.
inline constexpr std::byte poison{0xee};

/// The first contract that was broken. Handlers and callbacks cannot throw it to the test, so it is kept.
class Verdict {
public:
    void require(bool holds, const char* what) {
        if (!holds) reject(what);
    }
    void reject(const std::string& what) {
        if (broken_.empty()) broken_ = what;
    }
    void deliver() const {
        if (!broken_.empty()) throw std::logic_error(broken_);
    }

private:
    std::string broken_;
};

/// Posts operations, some with a deadline and some to be cancelled. It checks that each ends once, on time, in a way
/// that its case allows, and that its memory is left alone afterwards.
class Operations {
public:
    struct Operation {
        Memory memory;
        weft::Timeout timeout = weft::forever;
        bool is_cancelled = false;
        bool may_be_refused = false;  // by a receive whose time ran out
        Time accepted_at{};
        weft::Request request;
        bool has_ended = false;
        std::function<void(const weft::Status&)> then;

        [[nodiscard]] bool is_sure() const { return timeout == weft::forever && !is_cancelled; }
    };

    Operations(weft::Worker& worker, const Plan& plan, Verdict& verdict, std::mt19937_64& random)
        : worker_(worker), plan_(plan), verdict_(verdict), random_(random) {}

    Operation& make(std::size_t size, bool may_give_up = true) {
        Operation& operation = all_.emplace_back();
        operation.memory.resize(size);
        const std::uint64_t luck = may_give_up ? random_() % 8 : 7;
        if (luck < 2) operation.timeout = some_timeout();
        operation.is_cancelled = luck == 2;
        return operation;
    }

    weft::Timeout some_timeout() {
        return Time(random_() % static_cast<std::uint64_t>(plan_.longest_timeout.count() >> random_() % 8));
    }

    /// `call(completion)` posts it, or throws. False if it was not accepted.
    template <class Call>
    bool post(Operation& operation, Call call) {
        try {
            if (operation.is_cancelled) {
                call(weft::Completion(operation.request));
                to_cancel_.push_back(&operation);
            } else {
                call(weft::Completion([this, &operation](const weft::Status& status) { end(operation, status); }));
            }
        } catch (const weft::Error& error) {
            judge(operation, {error.code(), error.what()});
            retire(operation);
            return false;
        }
        operation.accepted_at = weft::simulated_time();
        ++accepted_;
        return true;
    }

    /// Call now and then.
    void tend() {
        std::erase_if(to_cancel_, [&](Operation* operation) {
            if (random_() % 4 == 0 && worker_.cancel(operation->request)) {
                verdict_.require(operation->request.status().code() == weft::Code::cancelled,
                                 "a cancelled operation ended otherwise");
            }
            if (operation->request.status().pending()) return false;
            end(*operation, operation->request.status());
            return true;
        });
    }

    [[nodiscard]] bool have_ended() {
        tend();
        return ended_ == accepted_;
    }

    void check_memory() const {
        for (const Operation& operation : all_) {
            const bool is_intact = std::ranges::all_of(operation.memory, [](std::byte each) { return each == poison; });
            verdict_.require(!operation.has_ended || is_intact, "a buffer was written after its operation had ended");
        }
    }

    /// A collective may fail because another member gave it up.
    bool others_may_give_up = false;

private:
    void judge(const Operation& operation, const weft::Status& status) {
        const weft::Code code = status.code();
        const bool is_allowed = code == weft::Code::done ||
                                (code == weft::Code::timed_out && operation.timeout != weft::forever) ||
                                (code == weft::Code::cancelled && operation.is_cancelled) ||
                                (code == weft::Code::peer_failed && plan_.peers_may_fail) ||
                                (code == weft::Code::rejected && operation.may_be_refused) ||
                                (code == weft::Code::bad_region && plan_.peers_may_fail) ||
                                (others_may_give_up && status.message().find("(collective") != std::string_view::npos);
        if (!is_allowed) verdict_.reject("an operation ended with: " + std::string(status.message()));
    }

    void end(Operation& operation, const weft::Status& status) {
        verdict_.require(!operation.has_ended, "an operation ended twice");
        if (operation.timeout != weft::forever && operation.accepted_at != Time()) {
            verdict_.require(weft::simulated_time() - operation.accepted_at - operation.timeout <= plan_.lateness,
                             "an operation outlived its deadline");
        }
        judge(operation, status);
        if (operation.then) operation.then(status);
        retire(operation);
        ++ended_;
    }

    static void retire(Operation& operation) {
        std::ranges::fill(operation.memory, poison);
        operation.has_ended = true;
    }

    weft::Worker& worker_;
    const Plan& plan_;
    Verdict& verdict_;
    std::mt19937_64& random_;
    std::deque<Operation> all_;
    std::vector<Operation*> to_cancel_;
    std::size_t accepted_ = 0;
    std::size_t ended_ = 0;
};

}  // namespace torture
