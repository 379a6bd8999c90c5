probe_tests = executable(
  'probe-tests',
  'analysis.cpp',
  'program.cpp',
  include_directories: '../../tools',
  link_with: analysis_lib,
  dependencies: shell_dep,
  override_options: unoptimized,
)

env = environment(base_env + {'FI_PROVIDER': 'tcp'})
env.prepend('PATH', meson.project_build_root() / 'tools')
needed = [weft_run, weft_probe]
test('probe', probe_tests, args: '~[more]', suite: 'quick', env: env, depends: needed, kwargs: common)
test('probe-more', probe_tests, args: '[more]', suite: 'standard', env: env, depends: needed, kwargs: common)
