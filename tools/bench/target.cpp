#include "bench/target.hpp"

namespace tool::bench {
namespace {

constexpr weft::Message<void> run_ended{3};

}  // namespace

std::vector<weft::Descriptor> gather_descriptors(Bench& bench, const weft::Region& region) {
    const weft::Descriptor mine = region.descriptor();
    std::vector<weft::Descriptor> all(bench.worker().size());
    bench.worker().allgather(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(all)));
    return all;
}

Target::Target(Bench& bench, std::span<std::byte> memory)
    : bench_(bench),
      region_(bench.worker().register_memory(memory)),
      descriptor_(gather_descriptors(bench, region_)[owner]) {
    bench_.worker().on(run_ended, [this](weft::Peer /*source*/) { ++runs_ended_; });
}

Target::~Target() {
    bench_.worker().off(run_ended);
}

void Target::run(const std::function<void()>& work) {
    ++runs_;
    if (bench_.rank() == initiator) {
        work();
        bench_.worker().send(weft::Rank(owner), run_ended);
    } else if (bench_.rank() == owner) {
        bench_.wait_until([this] { return runs_ended_ >= runs_; });
    }
}

}  // namespace tool::bench
