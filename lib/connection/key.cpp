#include "connection/key.hpp"

#include "base/text.hpp"
#include "connection/key_file.hpp"

#if WEFT_OPENSSL
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#endif

#include <utility>

namespace weft::detail {

Key Key::given_or_users(const std::string& given) {
    if (WEFT_OPENSSL == 0) {
        fail(Code::bad_setting, "this weft was built without OpenSSL, and cannot authenticate connections. ",
             "Build it with -Dopenssl=enabled, or admit anyone with WEFT_AUTHENTICATION=off at both ends.");
    }
    if (!given.empty()) return Key(given);
    const std::filesystem::path path = key_file_path();
    Key key(read_key_file(path));
    key.file_ = path;
    return key;
}

std::string Key::with_advice(std::string_view refusal) const {
    if (!refusal.starts_with(wrong)) return std::string(refusal);
    if (file_.empty()) return concat(refusal, ". This end has WEFT_KEY, so give the other end the same.");
    return concat(refusal, ". This end's key is in ", printable(file_),
                  ". Copy that file to the other end's ~/.config/weft/key, or give both the same WEFT_KEY.");
}

#if WEFT_OPENSSL

Digest Key::sign(Bytes text) const {
    Digest digest{};
    if (!empty() && HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
                         reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                         reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
        fail(Code::bad_setting, "the key cannot be used: OpenSSL's HMAC-SHA256 failed. It may want a longer key.");
    }
    return digest;
}

bool Key::has_signed(Bytes text, const Digest& signature) const {
    return CRYPTO_memcmp(sign(text).data(), signature.data(), signature.size()) == 0;
}

#else

Digest Key::sign(Bytes /*text*/) const {
    return {};
}

bool Key::has_signed(Bytes text, const Digest& signature) const {
    return sign(text) == signature;
}

#endif

}  // namespace weft::detail
