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

constexpr std::size_t longest_note = mebibyte;

/// What each rank says first. Its layout never changes, so that any two versions can tell each other apart.
struct Preamble {
    std::uint32_t version = wire::version;
    std::uint32_t code = 0;  // a failure's; the note is then its message
    std::uint64_t size = 0;
};

std::vector<std::byte> encode(const Fields& fields) {
    std::vector<std::byte> note;
    for (const std::string& field : fields) {
        const std::uint64_t size = field.size();
        for (const Bytes piece : {wire::bytes_of(size), std::as_bytes(std::span(field))}) {
            note.insert(note.end(), piece.begin(), piece.end());
        }
    }
    return note;
}

Fields decode(Bytes note) {
    Fields fields;
    while (!note.empty()) {
        const std::optional<std::uint64_t> size = wire::take<std::uint64_t>(note);
        if (!size || *size > note.size()) refuse_damaged_exchange();
        fields.emplace_back(as_text(note.first(*size)));
        note = note.subspan(*size);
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
    std::vector<std::byte> note;
    std::exception_ptr own_error;
    try {
        note = encode(step());
    } catch (const std::exception& error) {
        const auto* const ours = dynamic_cast<const Error*>(&error);
        own.code = static_cast<std::uint32_t>(ours != nullptr ? ours->code() : Code::launch_failed);
        note = encode({error.what()});
        own_error = std::current_exception();
    }
    own.size = note.size();

    const std::vector<std::byte> gathered = allgather(job, wire::bytes_of(own));
    std::vector<Preamble> preambles;
    for (std::uint32_t rank = 0; rank < job.size; ++rank) {
        const Preamble& preamble = preambles.emplace_back(wire::load<Preamble>(&gathered[rank * sizeof(Preamble)]));
        if (preamble.version != wire::version || preamble.size > longest_note) {
            fail(Code::launch_failed, "rank ", rank, " speaks wire version ", preamble.version, " and this rank ",
                 wire::version, ". Use one version of weft, and check the job's allgather.");
        }
        note.resize(std::max<std::size_t>(note.size(), preamble.size));
    }

    const std::vector<std::byte> notes = allgather(job, note);
    if (own_error) std::rethrow_exception(own_error);
    std::vector<Fields> results;
    for (std::uint32_t rank = 0; rank < job.size; ++rank) {
        results.push_back(decode(Bytes(notes).subspan(rank * note.size(), preambles[rank].size)));
        if (preambles[rank].code != 0) {
            fail(static_cast<Code>(preambles[rank].code), "on rank ", rank, ": ", printable(join(results.back(), " ")));
        }
    }
    return results;
}

}  // namespace weft::detail
