wanted = get_option('tests')
catch_dep = dependency('catch2', required: wanted, include_type: 'system')
rapidcheck_dep = cpp.find_library('rapidcheck', has_headers: 'rapidcheck.h', required: wanted)
if not (catch_dep.found() and rapidcheck_dep.found())
  subdir_done()
endif

internal_dep = declare_dependency(
  include_directories: [public_includes, internal_includes, include_directories('.')],
  compile_args: '-DWEFT_CATCH_VERSION=' + catch_dep.version().split('.')[0],
  link_with: weft_internal,
  dependencies: [catch_dep, threads_dep],
)

sim_lib = static_library(
  'weft-sim',
  sim_sources,
  include_directories: [public_includes, internal_includes],
  cpp_args: strict_warnings,
)

# Most of a test's build time is Catch2's, and optimising it gains nothing.
light = ['optimization=1']
main_lib = static_library('test-main', 'support/main.cpp', dependencies: internal_dep, override_options: ['optimization=0'])
support_lib = static_library('test-support', 'support/job.cpp', dependencies: internal_dep, override_options: light)
test_dep = declare_dependency(link_with: [main_lib, support_lib, sim_lib], dependencies: internal_dep)

conformance = executable(
  'conformance-tests',
  'conformance/buffers.cpp',
  'conformance/collectives.cpp',
  'conformance/errors.cpp',
  'conformance/flow_control.cpp',
  'conformance/large_messages.cpp',
  'conformance/messages.cpp',
  'conformance/progress.cpp',
  dependencies: test_dep,
  override_options: light,
)
