#include "../../tools/bench/histogram.hpp"
#include "support/property.hpp"

#include <algorithm>
#include <memory>
#include <vector>

TEST_CASE("the benchmark's percentiles are within half a percent of the exact ones") {
    test::check_property([] {
        auto times =
            *rc::gen::nonEmpty(rc::gen::container<std::vector<std::int64_t>>(rc::gen::nonNegative<std::int64_t>()));
        const auto histogram = std::make_unique<tool::bench::Histogram>();
        for (const std::int64_t time : times) histogram->add(std::chrono::nanoseconds(time));
        std::sort(times.begin(), times.end());
        for (const double fraction : {0.5, 0.99, 0.999}) {
            const auto rank = static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(times.size())));
            const auto exact = static_cast<double>(times[rank - 1]);
            RC_ASSERT(std::abs(histogram->quantile(fraction) - exact) <= exact * 0.005);
        }
    });
}
