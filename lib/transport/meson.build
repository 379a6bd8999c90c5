lib_sources += files(
  'rails.cpp',
  'receive_ring.cpp',
  'transport.cpp',
)
