lib_sources += files(
  'connection.cpp',
  'connection_manager.cpp',
  'connector.cpp',
  'control_socket.cpp',
  'handshake.cpp',
  'key.cpp',
  'key_file.cpp',
  'listener.cpp',
  'pending_accept.cpp',
)

openssl_dep = dependency('libcrypto', version: '>=1.1.1', required: get_option('openssl'), include_type: 'system')
lib_deps += openssl_dep
lib_args += '-DWEFT_OPENSSL=@0@'.format(openssl_dep.found().to_int())
