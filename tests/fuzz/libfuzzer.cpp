#include "fuzz/target.hpp"

#include <filesystem>
#include <fstream>

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): libFuzzer's names

/// Puts the seeds into the corpus, if the last argument names one.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
    const std::filesystem::path corpus = (*arguments)[*count - 1];
    if (!std::filesystem::is_directory(corpus)) return 0;
    int number = 0;
    for (const std::string& seed : fuzz::seeds()) std::ofstream(corpus / ("seed-" + std::to_string(++number))) << seed;
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    fuzz::run(std::as_bytes(std::span(data, size)));
    return 0;
}

// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
