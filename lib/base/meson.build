lib_sources += files(
  'host_port.cpp',
  'ip_address.cpp',
  'log.cpp',
  'pages.cpp',
  'quantity.cpp',
  'secrets.cpp',
  'settings.cpp',
  'status.cpp',
  'text.cpp',
)
