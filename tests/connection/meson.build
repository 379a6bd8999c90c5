visitor = executable('visitor', 'visitor.cpp', dependencies: weft_dep, override_options: unoptimized)
connection_tests = executable(
  'connection-tests',
  'admission.cpp',
  'servers.cpp',
  cpp_args: '-DWEFT_OPENSSL=@0@'.format(openssl_dep.found().to_int()),
  dependencies: shell_dep,
  override_options: unoptimized,
)

env = environment(base_env + default_pool)
env.prepend('PATH', meson.current_build_dir(), meson.current_source_dir() / '../launch/bin')
test('connections', connection_tests, args: '~[long]', suite: 'quick', env: env, depends: visitor, kwargs: common)
test('many-clients', connection_tests, args: '[long]', suite: 'standard', env: env, depends: visitor, priority: 2, kwargs: common)
