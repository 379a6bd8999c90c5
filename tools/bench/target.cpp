#include "bench/target.hpp"

namespace tool::bench {
namespace {

constexpr weft::Message<void> run_ended{3};

}  // namespace

Target::Target(Bench& bench, std::span<std::byte> memory)
    : bench_(bench),
      owner_(bench.peer(owner)),
      region_(bench.worker().register_memory(memory)),
      descriptor_(bench.team().gather(region_.descriptor())[owner]) {
    bench_.worker().on(run_ended, [this](weft::Peer /*source*/) { ++runs_ended_; });
}

Target::~Target() {
    bench_.worker().off(run_ended);
}

void Target::run(const std::function<void()>& work) {
    ++runs_;
    if (bench_.rank() == initiator) {
        work();
        bench_.worker().send(owner_, run_ended);
    } else if (bench_.rank() == owner) {
        bench_.wait_until([this] { return runs_ended_ >= runs_; });
    }
}

}  // namespace tool::bench
