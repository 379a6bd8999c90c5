#include "connection/key.hpp"

#include "base/text.hpp"

#if WEFT_OPENSSL
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#endif

#include <utility>

namespace weft::detail {

#if WEFT_OPENSSL

Key::Key(std::string secret) : secret_(std::move(secret)) {}

Digest Key::sign(Bytes text) const {
    Digest digest{};
    if (!empty() && HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
                         reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                         reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
        fail(Code::bad_setting, "WEFT_KEY cannot be used: OpenSSL's HMAC-SHA256 failed. It may want a longer key.");
    }
    return digest;
}

bool Key::has_signed(Bytes text, const Digest& signature) const {
    return CRYPTO_memcmp(sign(text).data(), signature.data(), signature.size()) == 0;
}

#else

Key::Key(std::string secret) : secret_(std::move(secret)) {
    if (empty()) return;
    fail(Code::bad_setting, "WEFT_KEY is set, but this weft was built without OpenSSL and cannot check it. ",
         "Build it with -Dopenssl=enabled.");
}

Digest Key::sign(Bytes /*text*/) const {
    return {};
}

bool Key::has_signed(Bytes text, const Digest& signature) const {
    return sign(text) == signature;
}

#endif

}  // namespace weft::detail
