# This is a list, and empty if weft-plot is not built, so that it can always be named in a `depends`.
weft_plot = []

# weft-plot always runs in the interpreter that is chosen here. pyenv, conda and environment modules put their own Python
# in front of the system's, so prefer whichever of the two has matplotlib.
python = find_program('python3', native: true, required: false)
is_recent = 'import sys; sys.exit(sys.version_info < (3, 9))'
foreach candidate : [python, find_program('/usr/bin/python3', native: true, required: false)]
  if candidate.found() and run_command(candidate, '-c', 'import matplotlib; ' + is_recent, check: false).returncode() == 0
    python = candidate
    break
  endif
endforeach
if not python.found() or run_command(python, '-c', is_recent, check: false).returncode() != 0
  warning('weft-plot is not built. It needs Python 3.9 or later.')
  subdir_done()
endif

weft_plot = [
  custom_target(
    'weft-plot',
    input: files(
      'weft_plot/__init__.py',
      'weft_plot/axes.py',
      'weft_plot/command.py',
      'weft_plot/delays.py',
      'weft_plot/draw_delays.py',
      'weft_plot/draw_pairs.py',
      'weft_plot/draw_sizes.py',
      'weft_plot/fields.py',
      'weft_plot/formats.py',
      'weft_plot/labels.py',
      'weft_plot/lines.py',
      'weft_plot/messages.py',
      'weft_plot/picture.py',
      'weft_plot/reader.py',
      'weft_plot/results.py',
      'weft_plot/series.py',
    ),
    output: 'weft-plot',
    command: [python, files('pack.py'), '@OUTPUT@', meson.project_version(), '@INPUT@'],
    install: true,
    install_dir: get_option('bindir'),
    install_mode: 'rwxr-xr-x',
  ),
]
