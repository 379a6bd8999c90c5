lib_sources += files(
  'failure_detector.cpp',
  'monitor_ports.cpp',
  'monitor_setup.cpp',
  'status_query.cpp',
)
