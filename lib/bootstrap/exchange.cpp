#include "bootstrap/exchange.hpp"

#include "base/quantity.hpp"
#include "base/text.hpp"
#include "wire/codec.hpp"
#include "wire/frame.hpp"

#include <algorithm>
#include <exception>
#include <optional>

namespace weft::detail {
namespace {

constexpr std::size_t max_contribution = mebibyte;

/// The first thing that each rank contributes. Its layout never changes, so that any two releases can recognise a
/// mismatch.
struct Preamble {
    std::uint32_t version = wire::version;
    std::uint32_t code = 0;  // a `Code`; after a failure the body is its message
    std::uint64_t size = 0;
};

std::vector<std::byte> encode(const Fields& fields) {
    std::vector<std::byte> contribution;
    for (const std::string& field : fields) {
        const std::uint64_t size = field.size();
        for (const Bytes piece : {wire::bytes_of(size), std::as_bytes(std::span(field))}) {
            contribution.insert(contribution.end(), piece.begin(), piece.end());
        }
    }
    return contribution;
}

Fields decode(Bytes contribution) {
    Fields fields;
    while (!contribution.empty()) {
        const std::optional<std::uint64_t> size = wire::take<std::uint64_t>(contribution);
        if (!size || *size > contribution.size()) refuse_damaged_exchange();
        fields.emplace_back(as_text(contribution.first(*size)));
        contribution = contribution.subspan(*size);
    }
    return fields;
}

std::vector<std::byte> allgather(const Job& job, Bytes mine) {
    if (job.size == 1) return {mine.begin(), mine.end()};
    std::vector<std::byte> all(mine.size() * job.size);
    if (!mine.empty()) job.allgather(mine, all);
    return all;
}

}  // namespace

void refuse_damaged_exchange() {
    fail(Code::launch_failed, "the job's allgather returned damaged data");
}

void check_job(const Job& job) {
    if (job.rank.value() >= job.size) {
        fail(Code::invalid_argument, "rank ", job.rank.value(), " is out of range in a job of ", job.size);
    }
    if (job.size > 1 && !job.allgather) fail(Code::invalid_argument, "a job of several ranks needs Job::allgather");
}

std::vector<Fields> run_on_all_ranks(const Job& job, const std::function<Fields()>& step) {
    Preamble own;
    std::vector<std::byte> contribution;
    std::exception_ptr own_error;
    try {
        contribution = encode(step());
    } catch (const std::exception& error) {
        const auto* const ours = dynamic_cast<const Error*>(&error);
        own.code = static_cast<std::uint32_t>(ours != nullptr ? ours->code() : Code::launch_failed);
        contribution = encode({error.what()});
        own_error = std::current_exception();
    }
    own.size = contribution.size();

    const std::vector<std::byte> gathered = allgather(job, wire::bytes_of(own));
    std::vector<Preamble> preambles;
    for (std::uint32_t rank = 0; rank < job.size; ++rank) {
        const Preamble& preamble = preambles.emplace_back(wire::load<Preamble>(&gathered[rank * sizeof(Preamble)]));
        if (preamble.version != wire::version || preamble.size > max_contribution) {
            fail(Code::launch_failed, "rank ", rank, " speaks wire version ", preamble.version, " and this rank ",
                 wire::version, ". Use one version of weft, and check the job's allgather.");
        }
        contribution.resize(std::max<std::size_t>(contribution.size(), preamble.size));
    }

    const std::vector<std::byte> contributions = allgather(job, contribution);
    if (own_error) std::rethrow_exception(own_error);
    std::vector<Fields> results;
    for (std::uint32_t rank = 0; rank < job.size; ++rank) {
        results.push_back(decode(Bytes(contributions).subspan(rank * contribution.size(), preambles[rank].size)));
        if (preambles[rank].code != 0) {
            fail(static_cast<Code>(preambles[rank].code), "on rank ", rank, ": ", printable(join(results.back(), " ")));
        }
    }
    return results;
}

}  // namespace weft::detail
