lib_sources += files(
  'log.cpp',
  'pages.cpp',
  'quantity.cpp',
  'secrets.cpp',
  'settings.cpp',
  'status.cpp',
  'text.cpp',
)
