#include "probe/spool.hpp"

#include "common/launcher.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <stdexcept>

namespace tool::probe {

Spool::Spool() {
    const std::string_view folder = variable("TMPDIR").empty() ? "/tmp" : variable("TMPDIR");
    failure_ = fmt::format("cannot keep the samples in \"{}\" (TMPDIR names the folder)", folder);
    std::string path = fmt::format("{}/weft-probe-XXXXXX", folder);
    file_ = Descriptor(checked(mkostemp(path.data(), O_CLOEXEC), failure_.c_str()));
    unlink(path.c_str());
    newest_.reserve(block);
}

void Spool::add(const Sample& sample) {
    if (newest_.size() == block) {
        write_all(file_.get(), std::as_bytes(std::span(newest_)), failure_.c_str());
        written_ += block;
        newest_.clear();
    }
    newest_.push_back(sample);
}

void Spool::for_each(const std::function<void(const Sample&)>& visit) const {
    std::vector<Sample> samples(block);
    constexpr ssize_t bytes = block * sizeof(Sample);
    for (std::uint64_t first = 0; first < written_; first += block) {
        const auto position = static_cast<off_t>(first * sizeof(Sample));
        if (checked(pread(file_.get(), samples.data(), bytes, position), failure_.c_str()) != bytes) {
            throw std::runtime_error(failure_);
        }
        for (const Sample& sample : samples) visit(sample);
    }
    for (const Sample& sample : newest_) visit(sample);
}

}  // namespace tool::probe
