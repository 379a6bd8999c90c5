#include "base/secrets.hpp"

#include "base/text.hpp"

#include <unistd.h>

#include <cerrno>

namespace weft::detail {

std::uint64_t Secrets::next() {
    if (seeded != nullptr) return (*seeded)();
    if (left_ == 0) {
        if (getentropy(words_.data(), sizeof(words_)) != 0) {
            const int error = errno;
            fail(Code::transport_error, "getentropy failed: ", describe_errno(error));
        }
        left_ = words_.size();
    }
    return words_[--left_];
}

}  // namespace weft::detail
