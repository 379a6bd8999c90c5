#include "common/worker_thread.hpp"

#include <pthread.h>

#include <exception>
#include <system_error>
#include <utility>

namespace tool {
namespace {

class StopRequest : public std::exception {};

}  // namespace

WorkerThread::WorkerThread(Waiter& own, Waiter& supervisor, std::function<void()> work)
    : own_(own), thread_(&WorkerThread::run, this, std::ref(supervisor), std::move(work)) {}

WorkerThread::~WorkerThread() {
    own_.interrupt(std::make_exception_ptr(StopRequest()));
    thread_.join();
    own_.take_interruption();  // a thread that failed has left it
}

void WorkerThread::pin(const cpu_set_t& cpus) {
    const int error = pthread_setaffinity_np(thread_.native_handle(), sizeof(cpus), &cpus);
    if (error != 0) throw std::system_error(error, std::generic_category(), "cannot pin a thread");
}

void WorkerThread::run(Waiter& supervisor, const std::function<void()>& work) {
    try {
        work();
        own_.until([] { return false; });
    } catch (const StopRequest&) {
        return;
    } catch (...) {
        supervisor.interrupt(std::current_exception());
    }
}

}  // namespace tool
