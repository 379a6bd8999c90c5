#include <weft/runtime.hpp>

#include <malloc.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

// A server and its clients, as programs. Its first argument names what it does, and its second is the address.
//   serve ADDRESS CLIENTS [WORKERS]   prints its port; what it holds after 50 clients and after all; and how they left
//   visit ADDRESS TIMES [remote]      each time a new runtime connects, uses the server, and closes
//   crash ADDRESS MESSAGES            floods the server, and is killed after that many messages
//   flood ADDRESS MESSAGES            sends that many of 1000 bytes to a slow handler, and prints how often it waited
//   crowd ADDRESS WORKERS             connects that many workers at once, and prints how many were served
namespace {

using namespace std::chrono_literals;

constexpr weft::Call<std::uint64_t, std::uint64_t> next{1};
constexpr weft::Message<weft::Bytes> echo{2};
constexpr weft::Message<weft::Bytes> slow{3};
constexpr int warm_up = 50;

std::size_t resident_bytes() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * static_cast<std::size_t>(getpagesize());
}

struct Flood {
    void handle() {
        if (handled++ % 1000 != 0) return;
        std::this_thread::sleep_for(2ms);
        peak = std::max(peak, resident_bytes());
    }

    std::size_t before = resident_bytes();
    std::size_t peak = before;
    std::size_t handled = 0;
};

void print_holdings(const char* when, const std::string& provider, const Flood& flood) {
    const auto descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    std::cout << R"({"when": ")" << when << R"(", "provider": ")" << provider << R"(", "bytes": )" << resident_bytes()
              << R"(, "flooded": )" << flood.handled << R"(, "growth": )" << flood.peak - flood.before
              << R"(, "heap": )" << mallinfo2().uordblks << R"(, "descriptors": )" << descriptors << "}\n";
}

void serve(const std::string& address, int clients, std::uint16_t worker_count) {
    weft::Runtime runtime({.workers = worker_count, .connections = {.listen = address}});
    std::vector<weft::Worker*> workers;
    Flood flood;
    int joined = 0;
    int left = 0;
    int failed = 0;
    for (std::uint16_t index = 0; index < worker_count; ++index) {
        weft::Worker& worker = *workers.emplace_back(&runtime.worker(index));
        worker.on(next, [](weft::Peer /*source*/, std::uint64_t value) { return value + 1; });
        worker.on(echo, [&worker](weft::Peer source, weft::Bytes payload) {
            static_cast<void>(worker.try_send(source, echo, payload));
        });
        worker.on(slow, [&](weft::Peer /*source*/, weft::Bytes /*payload*/) { flood.handle(); });
        worker.on_join([&](weft::Peer /*peer*/) { ++joined; });
        worker.on_leave([&](weft::Peer /*peer*/, const weft::Status& status) { ++(status.done() ? left : failed); });
        worker.on_error([](const std::exception_ptr& /*loss*/) {});  // of a client that crashed
    }
    std::cout << R"({"port": )" << runtime.port() << '}' << std::endl;  // NOLINT(performance-avoid-endl)
    const auto serve_until = [&](int count, const char* when) {
        if (!weft::wait_until(workers, [&] { return left + failed >= count; }, 10min))
            throw std::runtime_error("too few clients");
        print_holdings(when, runtime.provider().provider, flood);
    };
    if (clients > warm_up) serve_until(warm_up, "warm");
    serve_until(clients, "last");
    runtime.close();
    std::cout << R"({"joined": )" << joined << R"(, "left": )" << left << R"(, "failed": )" << failed << "}\n";
}

void visit(const std::string& address, bool remote) {
    weft::Runtime runtime({.connections = {.remote = remote}});
    weft::Worker& worker = runtime.worker();
    const std::vector<std::byte> large(100'000, std::byte{7});
    bool echoed = false;
    worker.on(echo, [&](weft::Peer /*source*/, weft::Bytes payload) { echoed = std::ranges::equal(payload, large); });
    const weft::Peer server = worker.connect(address, {.worker = std::nullopt});
    worker.send(server, echo, large);
    if (worker.call(server, next, 41) != 42) throw std::runtime_error("the answer is wrong");
    runtime.close();
    if (!echoed) throw std::runtime_error("the echo is wrong");
}

void flood_server(const std::string& address, int messages) {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    const weft::Peer server = worker.connect(address);
    const std::vector<std::byte> bytes(1000);
    for (int count = 0; count < messages; ++count) worker.send(server, slow, bytes);
    runtime.close();
    std::cout << R"({"credit_waits": )" + std::to_string(worker.statistics().credit_waits) + "}\n";
}

// Each runtime's own workers count against its limit too, so there are several.
void crowd(const std::string& address, int workers) {
    constexpr std::uint16_t in_runtime = 16;
    std::deque<weft::Runtime> runtimes;
    int served = 0;
    std::string refusal;
    for (int number = 0; number < workers; ++number) {
        if (number % in_runtime == 0) runtimes.emplace_back(weft::Options{.workers = in_runtime});
        weft::Worker& worker = runtimes.back().worker(static_cast<std::uint16_t>(number % in_runtime));
        try {
            if (worker.call(worker.connect(address), next, 41) == 42) ++served;
        } catch (const weft::Error& error) {
            refusal = error.what();
        }
    }
    for (weft::Runtime& runtime : runtimes) runtime.close();
    std::cout << R"({"served": )" << served << R"(, "refusal": )" << std::quoted(refusal) << "}\n";
}

void crash(const std::string& address, int messages) {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    worker.on(echo, [](weft::Peer /*source*/, weft::Bytes /*payload*/) {});
    const weft::Peer server = worker.connect(address);
    const std::vector<std::byte> bytes(400'000);
    weft::Counter ended;
    for (int count = 0; count < messages; ++count) {
        worker.send(server, echo, weft::Bytes(bytes).first(count % 16 == 0 ? bytes.size() : 16'000),
                    {.completion = ended});
    }
    static_cast<void>(std::raise(SIGKILL));
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const std::string& address = arguments.at(1);
    const int count = std::stoi(arguments.at(2));
    const bool more = arguments.size() > 3;
    if (arguments[0] == "serve") {
        serve(address, count, static_cast<std::uint16_t>(more ? std::stoi(arguments[3]) : 1));
    } else if (arguments[0] == "flood") {
        flood_server(address, count);
    } else if (arguments[0] == "crowd") {
        crowd(address, count);
    } else if (arguments[0] == "crash") {
        crash(address, count);
    } else {
        for (int time = 0; time < count; ++time) visit(address, more);
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
