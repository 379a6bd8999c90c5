#include "check/program.hpp"

int main(int argc, char** argv) {
    return tool::check::run_program(argc, argv, tool::check::all_checks);
}
