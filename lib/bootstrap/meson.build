lib_sources += files(
  'exchange.cpp',
  'launcher.cpp',
)
