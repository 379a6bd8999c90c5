faulty_check = executable(
  'faulty-check',
  'faulty_check.cpp',
  include_directories: '../../tools',
  link_with: check_program_lib,
  dependencies: [weft_dep, threads_dep],
  override_options: unoptimized,
)
bit_flip = shared_module('bit-flip', 'bit_flip.cpp', dependencies: dependency('dl'), override_options: ['b_sanitize=none'])

check_tests = executable('check-tests', 'program.cpp', dependencies: shell_dep, override_options: unoptimized)

env = environment(base_env + keep_memory + {'TEST_BIT_FLIP': bit_flip.full_path()})
env.prepend('PATH', meson.project_build_root() / 'tools', meson.current_build_dir())
needed = [weft_run, weft_check, faulty_check, bit_flip]
test('check', check_tests, args: '~[more]', suite: 'quick', env: env, depends: needed, kwargs: common)
test('check-more', check_tests, args: '[more]', suite: 'standard', env: env, depends: needed, kwargs: common)
