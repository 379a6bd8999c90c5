path_probe = executable('path-probe', 'probe.cpp', include_directories: '..', dependencies: weft_dep, override_options: unoptimized)
path_tests = executable(
  'path-tests',
  'rails.cpp',
  'same_host.cpp',
  'shared_memory.cpp',
  cpp_args: '-DWEFT_HWLOC=@0@'.format(locality_dep.found().to_int()),
  dependencies: shell_dep,
  override_options: unoptimized,
)

env = environment(base_env)
env.prepend('PATH', meson.current_build_dir(), meson.current_source_dir() / '../launch/bin')
foreach folder : ['tools', 'examples']
  env.prepend('PATH', meson.project_build_root() / folder)
endforeach
path_programs = [path_probe, weft_run, weft_info, weft_bench, examples['gups'], examples['hello']]
test('paths', path_tests, args: '~[long]', suite: 'quick', env: env, depends: path_programs, kwargs: common)
test('paths-more', path_tests, args: '[long]', suite: 'standard', env: env, depends: path_programs, kwargs: common)
