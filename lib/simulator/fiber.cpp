#include "simulator/fiber.hpp"

#include "base/quantity.hpp"
#include "base/text.hpp"

#include <cxxabi.h>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#endif

#include <utility>

namespace weft::detail {

// NOLINTBEGIN(misc-use-internal-linkage): Fiber::State, which is not internal, has members of these types
/// The exceptions that a thread is handling, as the Itanium ABI lays them out. A fiber may wait in a catch block, so
/// each needs its own.
struct HandledExceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
};

struct StackExtent {
    const void* bottom = nullptr;
    std::size_t size = 0;
};
// NOLINTEND(misc-use-internal-linkage)

namespace {

namespace context = boost::context;

void swap_with_thread(HandledExceptions& exceptions) noexcept {
    std::swap(exceptions, *reinterpret_cast<HandledExceptions*>(abi::__cxa_get_globals()));
}

// AddressSanitizer must be told which stack is in use. `saved` is null when a stack is left for good.
#ifdef __SANITIZE_ADDRESS__
void announce_switch(void** saved, const StackExtent& to) noexcept {
    __sanitizer_start_switch_fiber(saved, to.bottom, to.size);
}
void finish_switch(void* saved, StackExtent& from) noexcept {
    __sanitizer_finish_switch_fiber(saved, &from.bottom, &from.size);
}
void forget_stack(const StackExtent& stack) noexcept {
    __asan_unpoison_memory_region(stack.bottom, stack.size);
}
#else
void announce_switch(void** /*saved*/, const StackExtent& /*to*/) noexcept {}
void finish_switch(void* /*saved*/, StackExtent& /*from*/) noexcept {}
void forget_stack(const StackExtent& /*stack*/) noexcept {}
#endif

void switch_to(context::fiber& other, StackExtent& its_stack) {
    void* saved = nullptr;
    announce_switch(&saved, its_stack);
    other = std::move(other).resume();
    finish_switch(saved, its_stack);
}

}  // namespace

struct Fiber::State {
    context::fiber own;
    context::fiber caller;
    StackExtent own_stack;
    StackExtent callers_stack;
    HandledExceptions exceptions;
};

Fiber::Fiber(std::size_t stack_size, std::function<void()> body) : state_(std::make_unique<State>()) {
    context::protected_fixedsize_stack allocator(stack_size);
    context::stack_context stack;
    try {
        stack = allocator.allocate();
    } catch (const std::bad_alloc&) {
        fail(Code::launch_failed, "cannot map a stack of ", format_size(stack_size),
             " for a simulated rank. Use fewer ranks, or raise the limit on memory or vm.max_map_count.");
    }
    state_->own_stack = {static_cast<char*>(stack.sp) - stack.size, stack.size};
    state_->own = context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack), allocator,
                                 [&state = *state_, body = std::move(body)](context::fiber&& caller) {
                                     finish_switch(nullptr, state.callers_stack);
                                     state.caller = std::move(caller);
                                     body();
                                     announce_switch(nullptr, state.callers_stack);
                                     return std::move(state.caller);
                                 });
}

Fiber::~Fiber() = default;

void Fiber::resume() {
    swap_with_thread(state_->exceptions);
    switch_to(state_->own, state_->own_stack);
    swap_with_thread(state_->exceptions);
    if (!state_->own) forget_stack(state_->own_stack);
}

void Fiber::suspend() {
    switch_to(state_->caller, state_->callers_stack);
}

}  // namespace weft::detail
