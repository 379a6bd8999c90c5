// Makes the wire format the ABI of a library, so that abidiff can compare it with its record. With it go the numbers
// that inline code has compiled into programs.

#include "connection/handshake.hpp"
#include "local/layout.hpp"
#include "protocol/job_cards.hpp"
#include "protocol/plan.hpp"
#include "wire/items.hpp"
#include "wire/notes.hpp"

#include <weft/one_sided.hpp>

namespace weft::wire {

// NOLINTBEGIN(readability-enum-initial-value,misc-use-internal-linkage): abidw describes only what is exported
enum class Number : std::uint64_t {
    version = wire::version,
    block_size = wire::block_size,
    least_frame_limit = wire::least_frame_limit,
    largest_frame_limit = wire::largest_frame_limit,
    eager_limit = wire::eager_limit(body_limit(wire::largest_frame_limit)),
    max_segments = wire::max_segments,
    max_buffers = wire::max_buffers,
    max_pieces = wire::max_pieces,
    tag_overhead = wire::tag_overhead,
    longest_note = wire::longest_note,
    counted = Mark::counted,
    awaited = Mark::awaited,
    lost = Mark::lost,
    withdrawn = Mark::withdrawn,
    hail = Mark::hail,
    sign_of_life = Mark::sign_of_life,
    dismissal = Mark::dismissal,
    an_envelope = Envelope{0x1234567, Lane::messages}.pack(),
    a_record_header = RecordHeader{Kind::tagged, 0x12345678, 0x9abc, 0x5de}.pack(),
    a_use = Use{0x123456, 7, 4}.pack(),
    a_slot_header = detail::local::SlotHeader{3, detail::local::SlotHeader::Kind::plea, 0x4567, true, 0x1234}.pack(),
    a_scrambled_word = detail::scramble(1) >> 1U,
    a_cursor_slot = detail::cursor_slot(Peer(Rank(1000), 3)),
    a_cursor_key = detail::cursor_key(0x12345678, 24),
    a_padded_size = detail::padded(9),
};

struct Everything {
    Number number;
    Lane lane;
    Kind kind;
    FrameHeader frame_header;
    OfferHead offer_head;
    Segment segment;
    BundleHead bundle_head;
    ReplyHead reply_head;
    Pull pull;
    ChunkHead chunk_head;
    Finished finished;
    Limit limit;
    Confirm confirm;
    TagHead tag_head;
    Withdraw withdraw;
    Attach attach;
    Attached attached;
    Revoke revoke;
    WriteHead write_head;
    Exchange exchange;
    Fence fence;
    Answer answer;
    ParcelHead parcel_head;
    NoteHeader note_header;
    Hello hello;
    Tally tally;
    Code code;
    AtomicOp atomic_op;
    detail::Word word;
    Reduce reduce;
    detail::Number::Kind number_kind;
    detail::Purpose purpose;
    detail::Ballot ballot;
    detail::Card card;
    detail::Introduction::Head introduction;
    detail::local::Layout layout;
    detail::local::Slot slot;
    detail::local::Lane local_lane;
    detail::local::Door door;
};

// NOLINTNEXTLINE(misc-use-internal-linkage): it is exported
void describe(const Everything& /*everything*/) {}

// NOLINTEND(readability-enum-initial-value,misc-use-internal-linkage)

}  // namespace weft::wire
