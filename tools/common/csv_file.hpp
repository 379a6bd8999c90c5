#pragma once

#include "common/descriptor.hpp"

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>

namespace tool {

/// Users store these files, so a column keeps its name and meaning, and new ones go last.
class CsvFile {
public:
    /// Writes the header at once, so that a bad path fails before the run. "-" is standard output.
    CsvFile(const std::string& path, std::string_view header)
        : failure_(fmt::format("cannot write the CSV file \"{}\"", path)),
          file_(checked(
              path == "-" ? dup(STDOUT_FILENO) : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
              failure_.c_str())) {
        write(fmt::format("{}\n", header));
    }

    void write(std::string_view lines) const {
        write_all(file_.get(), std::as_bytes(std::span(lines)), failure_.c_str());
    }

    /// A network file system may fail only now.
    void close() { checked(::close(file_.release()), failure_.c_str()); }

    /// Text as a field that a spreadsheet neither splits nor takes for a formula.
    static std::string field(std::string_view text) {
        const bool is_formula = text.find_first_of("=+-@\t\r") == 0;
        if (!is_formula && text.find_first_of(",;\"\t\r\n") == std::string_view::npos) return std::string(text);
        std::string quoted = is_formula ? "\"'" : "\"";
        for (const char character : text) quoted.append(character == '"' ? 2 : 1, character);
        return quoted + '"';
    }

private:
    std::string failure_;
    Descriptor file_;
};

}  // namespace tool
