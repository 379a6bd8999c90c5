#include "api/backends.hpp"

#include "base/settings.hpp"
#include "base/text.hpp"
#include "bootstrap/launcher.hpp"
#include "ofi/backend.hpp"
#include "verbs/backend.hpp"

#include <algorithm>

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

std::size_t count_rails(const Fabric& fabric, const Settings& resolved) {
    const std::size_t rails = list_of_names(*resolved.rails).size();
    if (rails != 0 && wants_verbs(fabric, resolved)) {
        fail(Code::bad_setting, "WEFT_RAILS needs libfabric, but the direct verbs backend was chosen");
    }
    if (rails != 0 && !fabric.domain.empty()) {
        fail(Code::bad_setting, "both WEFT_RAILS and the domain ", quote(fabric.domain), " are set. Leave one out.");
    }
    return std::max<std::size_t>(rails, 1);
}

bool names_provider(const Fabric& fabric, const Settings& resolved) {
    return wants_verbs(fabric, resolved) || !list_of_names(*resolved.rails).empty() || ofi::names_provider(fabric);
}

std::vector<ProviderVerdict> survey(const Fabric& fabric, const Settings& resolved, std::size_t peers) {
    return wants_verbs(fabric, resolved) ? verbs::survey(fabric, resolved) : ofi::survey(fabric, peers);
}

}  // namespace weft::detail
