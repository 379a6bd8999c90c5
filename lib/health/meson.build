lib_sources += files(
  'failure_detector.cpp',
  'monitor_ports.cpp',
  'monitor_setup.cpp',
  'progress_probe.cpp',
  'status_query.cpp',
)
