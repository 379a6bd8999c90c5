# ThreadSanitizer does not know of fibers, and has nothing to find on their one thread.
if context_dep.found() and not seeks_races
  simulation_tests = executable(
    'simulation-tests',
    'absence.cpp',
    'endless_loops.cpp',
    'closing.cpp',
    'detector.cpp',
    'failures.cpp',
    'floods.cpp',
    'recovery.cpp',
    'results.cpp',
    'simulator.cpp',
    'solvers.cpp',
    dependencies: test_dep,
    override_options: unoptimized,
  )
  test('simulation', simulation_tests, args: '~[large]', suite: ['quick', 'sim'], env: base_env, kwargs: common)
  test('simulation-large', simulation_tests, args: '[large]', suite: 'standard', env: base_env, kwargs: common)
endif
