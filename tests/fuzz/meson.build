# `tools/dev fuzz` compiles everything for libFuzzer. Any other build makes a short test of each fuzzer.
with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('cpp_args')
drivers = {}
foreach name : ['libfuzzer', 'mutate']
  drivers += {name: static_library('fuzz-' + name, name + '.cpp', dependencies: internal_dep, build_by_default: false, override_options: light)}
endforeach

foreach name : seeks_races ? [] : ['descriptors', 'frames', 'handshake', 'pmi', 'settings']
  fuzzer = executable(
    'fuzz-' + name,
    name + '.cpp',
    dependencies: internal_dep,
    link_whole: drivers[with_libfuzzer ? 'libfuzzer' : 'mutate'],
    link_args: with_libfuzzer ? ['-fsanitize=fuzzer'] : [],
    override_options: ['optimization=' + (with_libfuzzer ? '1' : '0')],
  )
  test('fuzz-' + name, fuzzer, suite: ['quick', 'core'], env: base_env, kwargs: common)
  core_tests += fuzzer
endforeach
