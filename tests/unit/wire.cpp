#include "support/property.hpp"
#include "wire/frame.hpp"
#include "wire/record.hpp"

#include <vector>

using namespace weft::wire;

TEST_CASE("record headers and envelopes survive packing") {
    test::check_property([](std::uint32_t subject, std::uint16_t size) {
        const RecordHeader header{static_cast<Kind>(*rc::gen::inRange(0, 256)), subject, size,
                                  *rc::gen::inRange(1U, RecordHeader::max_count(size) + 1)};
        const RecordHeader back = RecordHeader::unpack(header.pack());
        RC_ASSERT(back.kind == header.kind && back.subject == subject && back.size == size &&
                  back.count == header.count);

        const Envelope envelope{subject % Envelope::max_sources, Lane::messages};
        RC_ASSERT(Envelope::unpack(envelope.pack()).source == envelope.source);
        RC_ASSERT(Envelope::unpack(envelope.pack()).lane == Lane::messages);
    });
}

TEST_CASE("decoding any bytes stays within them, and ends") {
    test::check_property([](const std::vector<std::uint8_t>& raw, bool with_cq_data) {
        std::vector<std::uint8_t> sparse = raw;  // mostly zeros, so that many records are short enough to fit
        for (std::uint8_t& byte : sparse) byte = byte % 4 == 0 ? byte / 4 : 0;
        const weft::Bytes bytes = std::as_bytes(std::span(sparse));
        const auto frame = decode_frame(bytes, with_cq_data ? std::optional(1U) : std::nullopt);
        RC_ASSERT(frame.has_value() == (bytes.size() >= (with_cq_data ? 24U : 32U)));
        for (weft::Bytes body = frame ? frame->body : bytes; const auto record = take_record(body);) {
            RC_ASSERT(record->items.size() >= std::size_t{record->header.size} * record->header.count);
            RC_ASSERT(record->items.data() + record->items.size() == body.data());
            RC_ASSERT(body.data() + body.size() <= bytes.data() + bytes.size());
        }
    });
}

TEST_CASE("counts follow their low halves across the wrap, and ignore stale ones") {
    test::check_property([](std::uint16_t step) {
        const std::uint64_t known = (*rc::gen::inRange<std::uint64_t>(1, 4) << 32U) - *rc::gen::inRange(0U, 40'000U);
        RC_ASSERT(widen(static_cast<std::uint32_t>(known + step), known) == known + step);
        RC_ASSERT(widen(static_cast<std::uint32_t>(known - step), known) == known - step);
        std::uint64_t count = known;
        advance(count, static_cast<std::uint32_t>(known + step));
        advance(count, static_cast<std::uint32_t>(known - step));
        RC_ASSERT(count == known + step);
    });
}
