lib_sources += files(
  'applicant.cpp',
  'beacons.cpp',
  'connection.cpp',
  'dial.cpp',
  'entrance.cpp',
  'handshake.cpp',
  'key.cpp',
  'line.cpp',
  'lookout.cpp',
  'switchboard.cpp',
  'tcp.cpp',
)

openssl_dep = dependency('libcrypto', version: '>=1.1.1', required: get_option('openssl'), include_type: 'system')
lib_deps += openssl_dep
lib_args += '-DWEFT_OPENSSL=@0@'.format(openssl_dep.found().to_int())
