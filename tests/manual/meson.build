env = environment(base_env)
env.prepend('PATH', meson.project_build_root() / 'tools', meson.project_build_root() / 'tools' / 'plot')
test(
  'manual',
  find_program('check_manual.py'),
  args: [meson.project_source_root(), weft_lib] + cpp.cmd_array(),
  suite: 'standard',
  env: env,
  depends: programs,
  priority: 2,
  kwargs: common,
)
