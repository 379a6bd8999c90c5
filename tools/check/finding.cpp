#include "check/finding.hpp"

#include <fmt/core.h>

namespace tool::check {

Outcome judge(std::span<const Finding> findings) {
    const Finding& gravest = *std::ranges::max_element(findings, {}, &Finding::kind);
    if (!gravest.failed()) {
        return {gravest.kind == Finding::Kind::skip ? Result::skip : Result::pass, gravest.words.text()};
    }

    constexpr std::size_t most_quoted = 3;
    std::string detail;
    std::size_t alike = 0;
    for (std::size_t rank = 0; rank < findings.size(); ++rank) {
        if (findings[rank].kind != gravest.kind) continue;
        if (++alike > most_quoted) continue;
        detail += fmt::format("{}rank {}: {}", detail.empty() ? "" : " | ", rank, findings[rank].words.text());
    }
    if (alike > most_quoted) detail += fmt::format(" | and {} more", alike - most_quoted);
    return {Result::fail, detail};
}

}  // namespace tool::check
