torture_dep = declare_dependency(link_with: workload_lib, include_directories: '..', dependencies: weft_dep)

# ThreadSanitizer does not know of fibers, and has nothing to find on their one thread.
if context_dep.found() and not seeks_races
  simulated = executable('torture-simulated', 'simulated.cpp', dependencies: torture_dep, override_options: ['optimization=1'])
  test('torture', simulated, args: ['0', sanitized ? '500' : '5000'], suite: ['quick', 'sim'], env: base_env, kwargs: common)
  test('torture-more', simulated, args: ['5000', sanitized ? '3000' : '30000'], suite: 'exhaustive', env: base_env, kwargs: common)
endif

if have_tools
  torture_rank = executable('torture-rank', 'rank.cpp', dependencies: torture_dep, override_options: ['optimization=1'])
  env = environment(base_env)
  env.prepend('PATH', meson.current_build_dir(), meson.project_build_root() / 'tools', meson.current_source_dir() / '../launch/bin')
  # No other test runs beside it, since a rank that is starved of CPU is silent too. Its own jobs mostly wait for timers,
  # so four run at once.
  if not sanitized
    test('chaos', find_program('chaos.py'), args: ['0', '24', '4'], suite: 'standard', env: env, depends: [torture_rank, weft_run], is_parallel: false, priority: -1, kwargs: common)
  endif
endif
