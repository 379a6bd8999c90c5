wanted = get_option('tests')
catch_dep = dependency('catch2', required: wanted, include_type: 'system')
if not catch_dep.found()
  subdir_done()
endif
rapidcheck_dep = cpp.find_library('rapidcheck', has_headers: 'rapidcheck.h', required: wanted)
if not rapidcheck_dep.found()
  subdir_done()
endif

sanitized = get_option('b_sanitize') != 'none'
seeks_races = get_option('b_sanitize') == 'thread'
sanitized_define = '-DWEFT_SANITIZED=@0@'.format(sanitized.to_int())
internal_dep = declare_dependency(
  include_directories: [public_includes, internal_includes, include_directories('.')],
  compile_args: [
    '-DWEFT_CATCH_VERSION=' + catch_dep.version().split('.')[0],
    '-DWEFT_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
    '-DCATCH_CONFIG_FAST_COMPILE',  # an exception in a CHECK then ends its test case, as well as failing it
    '-DCATCH_CONFIG_DISABLE_MATCHERS',
    sanitized_define,
    version_define,
  ],
  link_with: weft_internal,
  dependencies: [catch_dep, threads_dep],
)

# Most of a test's build time goes to Catch2 and the standard library. A unity build compiles those once for each
# program, so names must not clash between a program's files. Only tests whose own code runs long are optimised.
unoptimized = ['optimization=0']
light = ['optimization=1']
main_lib = static_library('test-main', 'support/main.cpp', dependencies: internal_dep, override_options: unoptimized)
support_lib = static_library('test-support', 'support/job.cpp', dependencies: internal_dep, override_options: light)
test_dep = declare_dependency(link_with: [main_lib, support_lib], dependencies: internal_dep)

# The model of random traffic, for the conformance suite and the torture runs.
workload_lib = static_library(
  'workload',
  'torture/collectives.cpp',
  'torture/messages.cpp',
  'torture/one_sided.cpp',
  'torture/operations.cpp',
  'torture/tagged.cpp',
  'torture/workload.cpp',
  include_directories: public_includes,
  override_options: sanitized ? light : ['optimization=2'],
)

# These reach most of what threads share.
threaded_sources = files(
  'conformance/connections.cpp',
  'conformance/large_messages.cpp',
  'conformance/leaving.cpp',
  'conformance/messages.cpp',
  'conformance/one_sided.cpp',
  'conformance/progress.cpp',
  'conformance/replies.cpp',
  'conformance/slow_handlers.cpp',
  'conformance/threads.cpp',
  'conformance/wake_ups.cpp',
  'support/long_sleeps.cpp',
)
other_sources = files(
  'conformance/allocated.cpp',
  'conformance/atomics.cpp',
  'conformance/buffers.cpp',
  'conformance/calls.cpp',
  'conformance/collectives.cpp',
  'conformance/coroutines.cpp',
  'conformance/data_collectives.cpp',
  'conformance/deadlines.cpp',
  'conformance/errors.cpp',
  'conformance/flow_control.cpp',
  'conformance/groups.cpp',
  'conformance/multi_buffer.cpp',
  'conformance/random_traffic.cpp',
  'conformance/regions.cpp',
  'conformance/remapping.cpp',
  'conformance/runtimes.cpp',
  'conformance/solvers.cpp',
  'conformance/tag_budget.cpp',
  'conformance/tagged.cpp',
  'conformance/thresholds.cpp',
  'conformance/timestamps.cpp',
  'conformance/transport.cpp',  # last, since its using-directive would reach the files after it
)
# Libraries, because several programs link them. Each is one unit of a unity build.
one_unit = {'dependencies': internal_dep, 'override_options': light + ['unity_size=32']}
conformance_libs = [
  static_library('conformance-threaded', threaded_sources, kwargs: one_unit),
  static_library('conformance-other', other_sources, link_with: workload_lib, kwargs: one_unit),
]
conformance = executable('conformance-tests', link_whole: conformance_libs, dependencies: test_dep)

one_thread_sources = files(
  'protocol/agreements.cpp',
  'protocol/bad_frames.cpp',
  'protocol/collectives.cpp',
  'protocol/many_senders.cpp',
  'protocol/new_kind.cpp',
  'protocol/operations.cpp',
  'unit/histogram.cpp',
  'unit/layers.cpp',
  'unit/matcher.cpp',
  'unit/pool.cpp',
  'unit/receive_ring.cpp',
  'unit/registration_cache.cpp',
  'unit/settings.cpp',
  'unit/wire.cpp',
)
# ThreadSanitizer has nothing to find in tests that start no thread. These take far longer to build than to run.
unit = executable(
  'unit-tests',
  'protocol/startup.cpp',
  seeks_races ? [] : one_thread_sources,
  dependencies: [test_dep, rapidcheck_dep],
  override_options: ['optimization=g', 'werror=false'],  # GCC warns wrongly at -Og
)

# Suites: `quick` runs in every configuration, `standard` and `packaging` with it in the main one, and `exhaustive` on
# request. `core` is the little that CI runs under sanitizers. The longest tests start first and those that
# run alone come last, so that no core waits. The tests in `sim` and `verbs` use nothing of libfabric's.
common = {'protocol': 'tap', 'timeout': 1800}
base_env = {
  'IPATH_NO_BACKTRACE': '1',
  'HFI_NO_BACKTRACE': '1',
  'FI_OFI_RXM_MSG_RX_SIZE': '512',  # to fill rxm's default pool of 70 MiB takes most of a short job's time
  'RC_PARAMS': 'seed=1',
  'XDG_CONFIG_HOME': meson.current_build_dir() / 'config',  # for the key file
  'LSAN_OPTIONS': 'print_suppressions=0:suppressions=' + meson.current_source_dir() / 'leaks.supp',
  'TSAN_OPTIONS': 'halt_on_error=1:suppressions=' + meson.current_source_dir() / 'races.supp',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
}

default_pool = {'FI_OFI_RXM_MSG_RX_SIZE': '0'}

test('unit', unit, suite: 'quick', env: base_env, kwargs: common)
if not seeks_races
  test('unit-more-seeds', unit, suite: 'exhaustive', env: base_env + {'RC_PARAMS': 'seed=2 max_success=600'}, kwargs: common)
endif

if not sanitized
  scale = executable('scale-tests', 'protocol/scale.cpp', 'protocol/schedules.cpp', dependencies: test_dep, override_options: light)
  # What malloc keeps in a thread's cache would count as still in use.
  test('scale', scale, suite: 'standard', env: base_env + {'GLIBC_TUNABLES': 'glibc.malloc.tcache_count=0'}, priority: 2, kwargs: common)
endif

# On libfabric 1.17 tcp means tcp;ofi_rxm, so the tests in the suite `rxm` only repeat others there.
providers = {'sim': 'sim', 'tcp': 'tcp', 'rxm': 'tcp;ofi_rxm', 'shm': 'shm'}
suites = {
  'sim-manual': 'quick',
  'sim-handlers': 'quick',
  'sim-epoll': 'standard',
  'tcp-manual': 'standard',
  'tcp-helper': 'quick',
  'tcp-handlers': 'standard',
  'tcp-epoll': 'quick',
  'rxm-manual': 'quick',
  'shm-manual': 'quick',
  'shm-thread': 'standard',
}
# rxm fills 70 MiB for each worker. If malloc keeps it for the next test, page faults no longer take most of the time.
keep_memory = {'GLIBC_TUNABLES': 'glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000:glibc.malloc.arena_max=1'}
seed = 0
foreach short, provider : providers
  foreach mode : ['manual', 'thread', 'handlers', 'epoll', 'helper']
    seed += 1
    name = short + '-' + mode
    test(
      'conformance-' + name,
      conformance,
      suite: [suites.get(name, 'exhaustive'), short],
      env: base_env + (short in ['tcp', 'rxm'] ? keep_memory : {}) + (mode == 'helper' ? default_pool : {}) + {'TEST_PROVIDER': provider, 'TEST_MODE': mode, 'TEST_SEED': seed.to_string()},
      priority: {'shm': 0, 'sim': 1}.get(short, 2),
      kwargs: common,
    )
  endforeach
endforeach

# The same-host path, alone and beside a provider, and two rails.
path_runs = [
  ['local', 'tcp', 'helper', 'quick'],
  ['local', 'tcp', 'manual', 'standard'],
  ['local', 'tcp', 'thread', 'exhaustive'],
  ['local', 'tcp', 'handlers', 'exhaustive'],
  ['local', 'tcp', 'epoll', 'exhaustive'],
  ['mixed', 'tcp', 'epoll', 'standard'],
  ['mixed', 'tcp', 'handlers', 'exhaustive'],
  ['rails', 'sim', 'manual', 'quick'],
  ['rails', 'tcp', 'epoll', 'standard'],
  ['rails', 'tcp', 'thread', 'exhaustive'],
]
rail_leaks = {'LSAN_OPTIONS': 'print_suppressions=0:suppressions=' + meson.current_source_dir() / 'rail-leaks.supp'}
foreach run : path_runs
  env = base_env + keep_memory + (run[0] == 'rails' ? rail_leaks : {})
  test(
    'conformance-@0@-@1@-@2@'.format(run[0], run[1], run[2]),
    conformance,
    suite: [run[3], run[0], run[1]],
    env: env + {'TEST_PATH': run[0], 'TEST_PROVIDER': run[1], 'TEST_MODE': run[2]},
    priority: 2,
    kwargs: common,
  )
endforeach

# All of the suite would take ThreadSanitizer too long for CI.
core = conformance
if seeks_races
  core = executable('threaded-tests', link_whole: conformance_libs[0], dependencies: test_dep)
endif
foreach path, mode : {'provider': 'thread', 'local': 'helper'}
  env = base_env + keep_memory + {'TEST_PATH': path, 'TEST_PROVIDER': 'tcp', 'TEST_MODE': mode}
  test('core-' + path, core, suite: 'core', env: env, priority: 2, kwargs: common)
endforeach

core_tests = [core]

subdir('provider')
subdir('verbs')
subdir('fuzz')
subdir('serialized')
subdir('simulation')
subdir('torture')
alias_target('core-tests', core_tests)

if not have_tools or not examples.has_key('uts')
  warning('The tests of whole jobs are not built. They need the tools and the examples.')
  subdir_done()
endif

allocation_counter = files('support/allocations.cpp')
resource_probe = executable('resource-probe', 'process/resource_probe.cpp', allocation_counter, cpp_args: sanitized_define, dependencies: weft_dep)
shell_lib = static_library('test-shell', 'support/shell.cpp', dependencies: [internal_dep, tool_deps], override_options: unoptimized)
shell_dep = declare_dependency(link_with: shell_lib, dependencies: [test_dep, tool_deps])
process = executable(
  'process-tests',
  'process/launcher.cpp',
  'process/tools.cpp',
  'process/workloads.cpp',
  dependencies: shell_dep,
  override_options: unoptimized,
)

subdir('c')
subdir('shmem')
subdir('launch')
subdir('connection')
subdir('paths')
subdir('failures')
subdir('defaults')
subdir('trace')
subdir('bench')
subdir('probe')
subdir('check')
subdir('gpu')
subdir('plot')

programs = tool_programs + resource_probe
foreach name, example : examples
  programs += example
endforeach
runs = [['tools', '~[workloads]~[exhaustive]', ['quick'], {}]]
foreach short : ['local', 'tcp', 'rxm', 'shm']
  provider = short == 'local' ? {} : {'FI_PROVIDER': providers[short]}
  runs += [
    ['workloads-' + short, '[workloads]~[long]', ['quick', short], provider],
    ['long-workloads-' + short, '[long]~*peak memory', [short == 'tcp' ? 'standard' : 'exhaustive', short], provider],
    ['peak-memory-' + short, '[long]*peak memory', [short == 'tcp' ? 'standard' : 'exhaustive', short], provider],
    ['all-sizes-' + short, '[exhaustive]', ['exhaustive', short], provider],
  ]
endforeach
foreach run : runs
  env = environment(base_env + run[3] + (run[0].startswith('peak-') ? default_pool : {}))
  foreach folder : ['tools', 'examples', 'tests']
    env.prepend('PATH', meson.project_build_root() / folder)
  endforeach
  # Tests that compare peak memory, or need gigabytes, run alone. A sanitizer skips those cases.
  is_long = run[0].startswith('long-')
  parallel = 'quick' in run[2] or is_long or sanitized
  priority = is_long or run[0] == 'tools' ? 2 : 0
  test(run[0], process, args: run[1], suite: run[2], env: env, depends: programs, is_parallel: parallel, priority: parallel ? priority : -1, kwargs: common)
endforeach

if not sanitized
  subdir('manual')
  subdir('packaging')
  subdir('guest')
endif
