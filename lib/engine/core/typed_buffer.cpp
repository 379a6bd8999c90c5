#include "engine/core/typed_buffer.hpp"

#include "base/text.hpp"

namespace weft::detail {

Status RegionAccess::check(const void* owner, const RegionState* region, Bytes memory) {
    if (region == nullptr || region->closed) return failure(Code::bad_region, "the operation names a closed region");
    if (region->owner != owner) return failure(Code::invalid_argument, "the region belongs to another worker");
    if (region->closing) return failure(Code::bad_region, "the operation names a region that is closing");
    if (region->dropped) return failure(Code::bad_region, "the operation names a region whose GPU has failed");
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(memory.data()) - reinterpret_cast<std::uintptr_t>(region->memory.data());
    if (memory.empty() || fits(offset, memory.size(), region->memory.size())) return {};
    return failure(Code::invalid_argument, "a buffer of ", memory.size(), " bytes does not lie within the region of ",
                   region->memory.size(), " that it names");
}

}  // namespace weft::detail
