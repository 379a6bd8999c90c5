trace_probe = executable('trace-probe', 'probe.cpp', dependencies: weft_dep, override_options: unoptimized)
trace_tests = executable(
  'trace-tests',
  'summaries.cpp',
  'traces.cpp',
  dependencies: shell_dep,
  override_options: unoptimized,
)

env = environment(base_env)
env.prepend('PATH', meson.current_build_dir(), meson.project_build_root() / 'tools')
test('trace', trace_tests, suite: 'quick', env: env, depends: [trace_probe, weft_run, weft_bench], kwargs: common)
