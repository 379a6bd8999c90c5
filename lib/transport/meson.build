lib_sources += files(
  'receive_ring.cpp',
  'transport.cpp',
)
