lowdown = find_program('lowdown', required: get_option('docs'))
foreach tool : lowdown.found() and have_tools ? ['bench', 'check', 'info', 'plot', 'probe', 'run'] : []
  installed_docs += custom_target(
    input: 'tools/weft-@0@.md'.format(tool),
    output: 'weft-@0@.1'.format(tool),
    command: [find_program('man-page.sh'), lowdown, meson.project_version(), '@INPUT@'],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endforeach

doxygen = find_program('doxygen', required: get_option('docs'))
if doxygen.found()
  doxyfile = configure_file(
    input: 'Doxyfile.in',
    output: 'Doxyfile',
    configuration: {
      'VERSION': meson.project_version(),
      'INCLUDE': meson.project_source_root() / 'include',
      'OUTPUT': meson.current_build_dir(),
      'STRICT': get_option('werror') ? 'FAIL_ON_WARNINGS' : 'NO',
    },
  )
  # The library is built again whenever a header changes.
  installed_docs += custom_target(
    input: doxyfile,
    output: 'reference',
    command: [doxygen, '@INPUT@'],
    depends: weft_internal,
    install: true,
    install_dir: get_option('datadir') / 'doc' / 'weft',
  )
endif
