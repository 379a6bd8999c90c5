#include "probe/csv.hpp"

#include <fmt/core.h>

#include <utility>

namespace tool::probe {

Csv::Csv(const std::string& path)
    : file_(path,
            "probe,elapsed_ns,rtt_ns,forward_ns,backward_ns,client_sent_ns,server_received_ns,server_sent_ns,"
            "client_received_ns,load_bytes,timestamps") {}

void Csv::finish(const Spool& samples, const std::optional<ClockLine>& line, std::string_view timestamps) {
    constexpr std::size_t worth_writing = std::size_t{64} << 10;
    std::string text;
    std::uint64_t probe = 0;
    Nanoseconds start = 0;
    samples.for_each([&](const Sample& sample) {
        if (probe == 0) start = sample.client_sent;
        const std::string delays = line ? fmt::format("{},{}", line->forward(sample), line->backward(sample)) : ",";
        text += fmt::format("{},{},{},{},{},{},{},{},{},{}\n", probe++, sample.client_sent - start, sample.round_trip(),
                            delays, sample.client_sent, sample.server_received, sample.server_sent,
                            sample.client_received, sample.load_bytes, timestamps);
        if (text.size() >= worth_writing) file_.write(std::exchange(text, {}));
    });
    file_.write(text);
    file_.close();
}

}  // namespace tool::probe
