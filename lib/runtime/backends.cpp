#include "runtime/backends.hpp"

#include "bootstrap/launcher.hpp"
#include "ofi/backend.hpp"
#include "verbs/backend.hpp"

namespace weft::detail {
namespace {

bool wants_verbs(const Fabric& fabric, const Settings& resolved) {
    return *resolved.backend == weft::Backend::verbs || fabric.provider == verbs::provider_name;
}

}  // namespace

std::unique_ptr<Backend> make_backend(const Fabric& fabric, const Settings& resolved, Log log) {
    return wants_verbs(fabric, resolved) ? verbs::make_backend(fabric, resolved, log)
                                         : ofi::make_backend(fabric, job_name());
}

std::vector<ProviderVerdict> survey(const Fabric& fabric, const Settings& resolved, std::size_t peers) {
    return wants_verbs(fabric, resolved) ? verbs::survey(fabric, resolved) : ofi::survey(fabric, peers);
}

}  // namespace weft::detail
