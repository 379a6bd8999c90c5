#include "support/shell.hpp"

#include "support/catch.hpp"

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace test {
namespace {

namespace fs = std::filesystem;

// On a busy machine a rank's wait may be long, and its explanation would be taken for a complaint.
// `eventually` waits for a condition, such as a file that a rank makes, and gives up after half a minute.
constexpr const char* prelude = R"(
export WEFT_EXPLAIN_AFTER=10min
eventually() { for _ in $(seq 3000); do eval "$1" && return; sleep 0.01; done; echo "never: $1" >&2; exit 99; }
gone() { [[ $(ps -o stat= -p "$1") != [^Z]* ]]; }
)";

std::string read(const fs::path& file) {
    std::ostringstream text;
    text << std::ifstream(file).rdbuf();
    return text.str();
}

}  // namespace

std::vector<std::string> Outcome::lines() const {
    std::vector<std::string> result;
    std::istringstream text(output);
    for (std::string line; std::getline(text, line);) result.push_back(line);
    return result;
}

std::vector<nlohmann::json> Outcome::json() const {
    std::vector<nlohmann::json> result;
    for (const std::string& line : lines()) result.push_back(nlohmann::json::parse(line));
    return result;
}

// NOLINTBEGIN(concurrency-mt-unsafe,cert-env33-c,bugprone-command-processor): these tests have one thread, and running
// commands is their job
Outcome shell(const std::string& script) {
    std::string folder = (fs::temp_directory_path() / "weft-test-XXXXXX").string();
    REQUIRE(mkdtemp(folder.data()) != nullptr);
    std::ofstream(folder + "/.script") << prelude << script << '\n';
    setenv("TEST_FOLDER", folder.c_str(), 1);
    const int status = std::system(R"(cd "$TEST_FOLDER" && timeout -k 5 200 bash .script </dev/null >.out 2>.err)");
    Outcome outcome{WEXITSTATUS(status), read(folder + "/.out"), read(folder + "/.err")};
    fs::remove_all(folder);
    return outcome;
}
// NOLINTEND(concurrency-mt-unsafe,cert-env33-c,bugprone-command-processor)

Outcome shell_ok(const std::string& script) {
    Outcome outcome = shell(script);
    CAPTURE(script, outcome.output, outcome.errors);
    REQUIRE(outcome.status == 0);
    REQUIRE(outcome.errors.empty());
    return outcome;
}

bool sanitized() {
    return WEFT_SANITIZED != 0;
}

}  // namespace test
