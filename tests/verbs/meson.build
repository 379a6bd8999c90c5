if not verbs_dep.found()
  message('The tests of the direct verbs backend are not built, since the backend is not.')
  subdir_done()
endif

# In a program, its functions take the place of rdma-core's. They are hidden, so libfabric still gets the real ones.
standin_lib = static_library(
  'verbs-standin',
  'standin/clock.cpp',
  'standin/completions.cpp',
  'standin/devices.cpp',
  'standin/posting.cpp',
  'standin/queue_pairs.cpp',
  'standin/wire.cpp',
  'standin/world.cpp',
  cpp_args: verbs_args,
  dependencies: [verbs_dep, mlx5_dep],
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=1'],
)
standin_dep = declare_dependency(link_whole: standin_lib, compile_args: verbs_args, dependencies: [test_dep, verbs_dep])

verbs_tests = executable(
  'verbs-tests',
  'failures.cpp',
  'ports.cpp',
  'rack.cpp',
  'timestamps.cpp',
  'traffic.cpp',
  dependencies: standin_dep,
  override_options: unoptimized,
)
test('verbs-standin', verbs_tests, suite: ['quick', 'verbs'], env: base_env, kwargs: common)

standin_conformance = executable(
  'standin-conformance-tests',
  'conformance.cpp',
  link_whole: conformance_libs,
  dependencies: standin_dep,
  override_options: unoptimized,
)
foreach run : [['epoll', 'nic', 'quick'], ['manual', 'nic', 'standard'], ['handlers', 'off', 'standard']]
  seed += 1
  test(
    'conformance-standin-' + run[0],
    standin_conformance,
    suite: [run[2], 'verbs'],
    env: base_env + {'TEST_PROVIDER': 'verbs-direct', 'TEST_MODE': run[0], 'TEST_SEED': seed.to_string(), 'WEFT_TIMESTAMPS': run[1]},
    priority: 1,
    kwargs: common,
  )
endforeach
