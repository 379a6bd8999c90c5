#pragma once

#include "probe/end.hpp"
#include "probe/options.hpp"
#include "probe/spool.hpp"

namespace tool::probe {

/// After this call, the first SIGINT ends the run as if its time were up, and a second one ends the process.
void stop_at_interrupt();

/// Warms up and then probes as the plan says, at least once. It shows its progress on a terminal.
void collect_samples(Client& client, Waiter& waiter, const Plan& plan, Spool& samples);

}  // namespace tool::probe
