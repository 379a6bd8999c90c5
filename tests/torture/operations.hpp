#pragma once

#include "support/pattern.hpp"

#include <weft/runtime.hpp>
#include <weft/simulation.hpp>

#include <algorithm>
#include <deque>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>

// Random operations, checked against weft's contracts through its public API alone. The same workload runs in the
// conformance suite, in simulated jobs and in real ones.
namespace torture {

using Memory = std::vector<std::byte>;
using Time = std::chrono::nanoseconds;

/// Operations that were accepted before the backlog was full may each go on to queue two frames for their peer.
inline std::size_t backlog_limit(std::size_t memory, std::size_t ranks) {
    const std::size_t frame = std::clamp<std::size_t>(memory / 64, 1024, 16384);
    return memory / 3 + ranks * 2 * (frame + frame / 4);
}

/// The same on every rank.
struct Plan {
    std::uint64_t seed = 0;
    std::size_t steps = 0;
    std::size_t largest_payload = 0;
    Time longest_timeout{};
    /// How late after its deadline an operation may end. Only virtual time can promise anything.
    Time lateness = weft::forever;
    bool peers_may_fail = false;
    /// Whether one step posts more than 64 broadcasts and reductions in a row.
    bool has_collective_series = true;
    /// The `backlog` setting, which the backlog must never exceed.
    std::size_t backlog_limit = SIZE_MAX;
};

/// Costs nothing to seed, so two ranks can draw the same operations from one number in a message.
class Random {
public:
    explicit Random(std::uint64_t seed) : seed_(seed) {}

    std::uint64_t operator()() { return test::pattern_word(test::pattern_word(seed_, drawn_++), 0); }
    std::uint64_t below(std::uint64_t limit) { return (*this)() % limit; }
    bool one_in(std::uint64_t count) { return below(count) == 0; }

private:
    std::uint64_t seed_;
    std::size_t drawn_ = 0;
};

/// Written over a buffer once its operation has ended, so that a later read of it shows at the peer.
inline constexpr std::byte poison{0xee};

inline bool is_filled_with(weft::Bytes bytes, std::byte value) {
    return bytes.empty() || (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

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

/// Guards a rank's model, since its handlers may run on a progress thread. The program holds this lock except while it
/// is inside weft, and each handler, callback and predicate takes it. So it is always taken after the worker's lock.
class ModelLock {
public:
    /// Holds the lock for a handler, callback or predicate.
    class Callback {
    public:
        explicit Callback(ModelLock& lock) : lock_(lock), held_(lock.mutex_) {
            if (++lock_.callbacks_ % 23 == 0) weft::simulate_work(std::chrono::microseconds(250));  // for the helper
            lock_.in_callback_ = true;
        }
        ~Callback() { lock_.in_callback_ = false; }
        Callback(const Callback&) = delete;
        Callback& operator=(const Callback&) = delete;

    private:
        ModelLock& lock_;
        std::scoped_lock<std::mutex> held_;
    };

    [[nodiscard]] std::scoped_lock<std::mutex> hold_for_program() { return std::scoped_lock(mutex_); }
    [[nodiscard]] bool in_callback() const { return in_callback_; }

    /// For each call that takes the worker's lock. Unless a callback makes it, handlers may change the model meanwhile.
    template <class Call>
    auto released(const Call& call) {
        if (in_callback_) return call();
        const Release release(mutex_);
        return call();
    }

private:
    struct Release {
        explicit Release(std::mutex& held) : mutex(held) { mutex.unlock(); }
        ~Release() { mutex.lock(); }
        Release(const Release&) = delete;
        Release& operator=(const Release&) = delete;
        std::mutex& mutex;
    };

    std::mutex mutex_;
    bool in_callback_ = false;
    unsigned callbacks_ = 0;
};

/// Posts operations, some with a deadline and some to be cancelled. It checks that each ends once, on time, in a way
/// that its case allows, and that its memory is left alone afterwards.
class Operations {
public:
    struct Operation {
        Memory memory;
        weft::Timeout timeout = weft::forever;
        bool is_cancelled = false;
        /// It is posted by a `try_` call, and dropped if that asks for a retry.
        bool is_tried = false;
        /// Without a completion, its memory is the caller's again as soon as the call returns.
        bool has_completion = true;
        /// Failures that this operation's own case allows.
        std::vector<weft::Code> may_end_with;
        std::function<void(const weft::Status&)> then;

        Time accepted_at{};
        weft::Request request;
        bool has_ended = false;

        /// Whether only a failed peer can keep it from taking effect.
        [[nodiscard]] bool is_sure() const { return timeout == weft::forever && !is_cancelled; }
    };

    /// Makes the call into weft. It throws or returns what that call does; a plain call's status is `done`.
    using Post = std::function<weft::Status(const weft::Completion&)>;

    Operations(weft::Worker& worker, const Plan& plan, Verdict& verdict, Random& random, ModelLock& lock)
        : worker_(worker), plan_(plan), verdict_(verdict), random_(random), lock_(lock) {}

    Operation& make(std::size_t size, bool may_give_up = true);
    weft::Timeout some_timeout();

    /// False if the operation was not accepted.
    bool post(Operation& operation, const Post& call);

    /// Cancels some of the operations that are meant for it. Call it now and then.
    void tend();
    [[nodiscard]] bool have_ended();
    void check_memory() const;

private:
    void judge(const Operation& operation, const weft::Status& status);
    void end(Operation& operation, const weft::Status& status);

    weft::Worker& worker_;
    const Plan& plan_;
    Verdict& verdict_;
    Random& random_;
    ModelLock& lock_;
    std::deque<Operation> all_;
    std::vector<Operation*> to_cancel_;
    std::size_t accepted_ = 0;
    std::size_t ended_ = 0;
};

}  // namespace torture
