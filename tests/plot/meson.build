if weft_plot.length() == 0
  test('plot', find_program('printf'), args: 'ok 1 - weft-plot # SKIP it needs Python 3.9\\n1..1\\n', suite: 'standard', kwargs: common)
  subdir_done()
endif

test(
  'plot',
  python,
  args: [files('main.py'), weft_plot, meson.project_version()],
  env: {'PYTHONDONTWRITEBYTECODE': '1'},
  suite: 'standard',
  kwargs: common,
)
