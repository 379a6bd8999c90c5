lib_sources += files(
  'biased_lock.cpp',
  'fork.cpp',
  'host_port.cpp',
  'ip_address.cpp',
  'layouts.cpp',
  'locality.cpp',
  'log.cpp',
  'network_interface.cpp',
  'pages.cpp',
  'quantity.cpp',
  'resource_limits.cpp',
  'secrets.cpp',
  'settings.cpp',
  'status.cpp',
  'tcp.cpp',
  'text.cpp',
)

locality_dep = dependency('hwloc', version: '>=2.1', required: get_option('hwloc'), include_type: 'system')
if locality_dep.found()
  lib_deps += locality_dep
  lib_args += '-DWEFT_HAVE_HWLOC'
endif
