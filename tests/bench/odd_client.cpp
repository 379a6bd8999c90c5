// A client of `weft-bench atomic` on loopback that sends whatever options it is given: odd-client PORT OPTION

#include "common/session.hpp"

#include <cstdio>
#include <exception>
#include <string>

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    try {
        tool::Start start;
        start.host = "127.0.0.1";
        start.client_port = static_cast<std::uint16_t>(std::stoi(argv[1]));
        const tool::Session session(start, {}, {"weft-bench", "atomic", argv[2]});
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
