wanted = get_option('tools')
tool_deps = []
foreach name : ['CLI11', 'fmt', 'nlohmann_json']
  tool_deps += dependency(name, required: wanted, include_type: 'system')
endforeach
hwloc_dep = dependency('hwloc', required: wanted, include_type: 'system')

have_tools = hwloc_dep.found()
foreach dep : tool_deps
  have_tools = have_tools and dep.found()
endforeach
if not have_tools
  warning('The tools are not built. They need CLI11, fmt, nlohmann-json and hwloc.')
  subdir_done()
endif

tool_args = strict_warnings + [version_define]
# Each executable holds only a tool's command line and reports. CLI11 and nlohmann-json take several times as long to
# compile with optimisation, and none of that code is timed. Whatever is timed goes in a library, which is optimised.
unoptimised = ['optimization=0']
installed = {'override_options': unoptimised, 'install': true, 'install_rpath': installed_rpath}

cores_lib = static_library('cores', 'common/cores.cpp', cpp_args: tool_args, dependencies: hwloc_dep)

supervisor_lib = static_library(
  'supervisor',
  'run/exchange.cpp',
  'run/guardian.cpp',
  'run/inquiry.cpp',
  'run/output.cpp',
  'run/process.cpp',
  'run/supervisor.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps,
  include_directories: public_includes,
  link_with: cores_lib,
)

weft_run = executable(
  'weft-run',
  'run/main.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps,
  include_directories: public_includes,
  link_with: supervisor_lib,
  override_options: unoptimised,
  install: true,
)

weft_info = executable('weft-info', 'info/main.cpp', cpp_args: tool_args, dependencies: tool_deps + [weft_dep], kwargs: installed)

# The two ways to start a test, and its payloads.
session_lib = static_library(
  'session',
  'common/admission.cpp',
  'common/attendant.cpp',
  'common/pattern.cpp',
  'common/session.cpp',
  'common/start.cpp',
  'common/team.cpp',
  'common/waiter.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps + [weft_dep, threads_dep],
)

traffic_lib = static_library(
  'traffic',
  'bench/atomics.cpp',
  'bench/bench.cpp',
  'bench/channel.cpp',
  'bench/collectives.cpp',
  'bench/echo.cpp',
  'bench/echo_ends.cpp',
  'bench/one_sided.cpp',
  'bench/pairs.cpp',
  'bench/tagged.cpp',
  'bench/target.cpp',
  'bench/tests.cpp',
  'bench/traffic.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps + [weft_dep],
  link_with: [session_lib, cores_lib],
)

weft_bench = executable(
  'weft-bench',
  'bench/main.cpp',
  'bench/options.cpp',
  'bench/report.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps + [weft_dep],
  link_with: traffic_lib,
  kwargs: installed,
)

# What needs no fabric, so that tests can give it simulated clocks.
analysis_lib = static_library(
  'analysis',
  'probe/clock_fit.cpp',
  'probe/csv.cpp',
  'probe/percentiles.cpp',
  'probe/report.cpp',
  'probe/spool.cpp',
  'probe/stamps.cpp',
  cpp_args: tool_args,
  include_directories: public_includes,
  dependencies: tool_deps,
)

probing_lib = static_library(
  'probing',
  'probe/end.cpp',
  'probe/run.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps + [weft_dep],
  link_with: [analysis_lib, session_lib],
)

weft_probe = executable(
  'weft-probe',
  'probe/main.cpp',
  'probe/options.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps + [weft_dep],
  link_with: probing_lib,
  kwargs: installed,
)

subdir('check')
# Declared here, so that it is built beside the other tools.
weft_check = executable('weft-check', 'check/main.cpp', cpp_args: tool_args, dependencies: weft_dep, link_with: check_program_lib, kwargs: installed)

subdir('plot')

bare_lib = static_library(
  'bare',
  'compare/bare_endpoint.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps + [weft_dep, libfabric_dep],
)

weft_compare = executable(
  'weft-compare',
  'compare/comparisons.cpp',
  'compare/main.cpp',
  'compare/threads.cpp',
  cpp_args: tool_args,
  dependencies: tool_deps + [weft_dep, libfabric_dep],
  link_with: [traffic_lib, bare_lib],
)

# For `tools/dev race`.
rivals = [
  executable('rival-libfabric', 'rivals/libfabric.cpp', cpp_args: tool_args, dependencies: [weft_dep, libfabric_dep], link_with: bare_lib),
]
open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found()
  foreach name, source : {'rival-mpi': 'rivals/mpi.cpp', 'rival-gups': 'rivals/gups_mpi.cpp'}
    rivals += executable(name, source, cpp_args: tool_args + ['-DOMPI_SKIP_MPICXX'], dependencies: open_mpi)
  endforeach
endif

# What the tests of whole jobs run.
tool_programs = [weft_run, weft_info, weft_bench, weft_check, weft_probe, weft_compare] + weft_plot
