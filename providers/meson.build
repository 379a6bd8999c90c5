ofi_sources = files(
  'ofi/address_table.cpp',
  'ofi/backend.cpp',
  'ofi/catalog.cpp',
  'ofi/diagnosis.cpp',
  'ofi/endpoint.cpp',
  'ofi/ofi_transport.cpp',
  'ofi/quirks.cpp',
)

sim_sources = files('sim/network.cpp', 'sim/sim_transport.cpp')
