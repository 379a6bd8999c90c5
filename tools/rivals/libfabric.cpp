#include "compare/bare_endpoint.hpp"
#include "rivals/patterns.hpp"

#include <weft/runtime.hpp>

#include <array>
#include <exception>
#include <vector>

namespace {

using tool::compare::BareEndpoint;

/// weft only starts the job and names the provider. A large message is a write, and each batch of them is followed by a
/// small one.
class BareWire {
public:
    BareWire(weft::Runtime& runtime, std::size_t size)
        : worker_(runtime.worker()),
          leads_(runtime.rank() == weft::Rank(0)),
          writes_(size > BareEndpoint::largest_message),
          buffer_(size, std::byte{1}),
          endpoint_(runtime.provider(), writes_ ? BareEndpoint::Use::rma : BareEndpoint::Use::messages,
                    writes_ ? sizeof(std::uint64_t) : size) {
        endpoint_.connect(trade(endpoint_.address()));
        if (writes_) remote_ = trade(endpoint_.expose(buffer_));
    }

    [[nodiscard]] bool leads() const noexcept { return leads_; }

    void send(std::uint64_t count) {
        if (writes_) {
            endpoint_.write(buffer_, remote_, count);
            endpoint_.send();
        }
        for (; count != 0 && !writes_; --count) endpoint_.send(buffer_);
    }
    void receive(std::uint64_t count) { endpoint_.receive(writes_ ? 1 : count); }
    void reply() { endpoint_.send(); }
    void await_reply() { endpoint_.receive(1); }

    double leaders(double value) {
        const double other = trade(value);
        return leads_ ? value : other;
    }

private:
    template <class Value>
    Value trade(const Value& mine) {
        std::array<Value, 2> both{};
        worker_.allgather(weft::bytes_of(mine), weft::memory_of(both));
        return both[leads_ ? 1 : 0];
    }

    weft::Worker& worker_;
    bool leads_;
    bool writes_;
    std::vector<std::byte> buffer_;
    BareEndpoint endpoint_;
    BareEndpoint::Remote remote_;
};

}  // namespace

int main(int argc, char** argv) try {
    const tool::rivals::Request request({argv, argv + argc});
    weft::Runtime runtime({.settings = {.local = weft::Local::on}});
    BareWire wire(runtime, request.size);
    tool::rivals::measure(wire, request);
    runtime.close();
} catch (const std::exception& error) {
    std::fprintf(stderr, "rival-libfabric: %s\n", error.what());
    return 1;
}
