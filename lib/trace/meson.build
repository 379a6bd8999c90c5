lib_sources += files(
  'recorder.cpp',
  'summary.cpp',
  'trace_events.cpp',
  'trace_file.cpp',
)
