bench_tests = executable(
  'bench-tests',
  'client_server.cpp',
  'results.cpp',
  include_directories: '../../tools',
  dependencies: shell_dep,
  override_options: unoptimized,
)
odd_client = executable(
  'odd-client',
  'odd_client.cpp',
  include_directories: '../../tools',
  link_with: session_lib,
  dependencies: weft_dep,
)

env = environment(base_env + {'FI_PROVIDER': 'tcp'})
env.prepend('PATH', meson.project_build_root() / 'tools', meson.current_build_dir(), meson.current_source_dir() / '../launch/bin')
needed = [weft_run, weft_bench, odd_client]
test('bench', bench_tests, args: '~[more]', suite: 'quick', env: env, depends: needed, kwargs: common)
test('bench-more', bench_tests, args: '[more]', suite: 'standard', env: env, depends: needed, kwargs: common)
