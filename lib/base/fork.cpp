#include "base/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <utility>
#include <vector>

namespace weft::detail {
namespace {

constinit unsigned forks_above = 0;  // written only in a new child, which has one thread

struct ForkRegistry {
    static ForkRegistry& get() {
        // Never destroyed, since a static runtime may outlive it.
        static ForkRegistry* const registry = [] {
            auto* const made = new ForkRegistry;
            pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, [] { get().start_child(); });
            return made;
        }();
        return *registry;
    }

    void start_child() {
        ++forks_above;
        while (!hooks.empty()) hooks.pop_front().run();
        for (std::size_t descriptor = 0; descriptor < is_closed.size(); ++descriptor) {
            if (is_closed[descriptor]) close(static_cast<int>(descriptor));
        }
        is_closed.clear();
        mutex.unlock();
    }

    std::mutex mutex;
    std::vector<bool> is_closed;  // by descriptor
    LinkedList<ForkHook> hooks;
};

}  // namespace

unsigned fork_depth() noexcept {
    return forks_above;
}

void close_on_fork(int descriptor) {
    ForkRegistry& registry = ForkRegistry::get();
    const std::scoped_lock lock(registry.mutex);
    const auto index = static_cast<std::size_t>(descriptor);
    if (index >= registry.is_closed.size()) registry.is_closed.resize(index + 1);
    registry.is_closed[index] = true;
}

void keep_on_fork(int descriptor) noexcept {
    ForkRegistry& registry = ForkRegistry::get();
    const std::scoped_lock lock(registry.mutex);
    registry.is_closed[static_cast<std::size_t>(descriptor)] = false;
}

ForkHook::ForkHook(std::function<void()> function) : function_(std::move(function)) {
    ForkRegistry& registry = ForkRegistry::get();
    const std::scoped_lock lock(registry.mutex);
    registry.hooks.push_back(*this);
}

ForkHook::~ForkHook() {
    const std::scoped_lock lock(ForkRegistry::get().mutex);
    LinkedList<ForkHook>::remove(*this);
}

}  // namespace weft::detail
