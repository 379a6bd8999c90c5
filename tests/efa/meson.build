if not cpp.has_header('rdma/providers/fi_prov.h', dependencies: libfabric_dep)
  warning('The tests of efa are not built. They need libfabric\'s header for providers, rdma/providers/fi_prov.h.')
  subdir_done()
endif

# libfabric loads the libraries in FI_PROVIDER_PATH whose names end in fi.so. It unloads them at exit, while the
# sanitizers still need their symbols.
efa_standin = shared_library(
  'efa-standin-fi',
  'endpoint.cpp',
  'provider.cpp',
  'transfers.cpp',
  include_directories: '..',
  dependencies: [libfabric_dep, threads_dep],
  link_args: '-Wl,-z,nodelete',
  override_options: unoptimized,
)
efa_tests = executable(
  'efa-tests',
  'provider_code.cpp',
  'rules.cpp',
  link_with: efa_standin,
  dependencies: [test_dep, libfabric_dep],
  override_options: unoptimized,
)

env = base_env + {'FI_PROVIDER_PATH': meson.current_build_dir(), 'TEST_PROVIDER': 'efa'}
test('efa', efa_tests, suite: ['quick', 'efa'], env: env, kwargs: common)
foreach mode, suite : {'manual': 'quick', 'handlers': 'standard'}
  test(
    'conformance-efa-' + mode,
    conformance,
    suite: [suite, 'efa'],
    env: env + {'TEST_MODE': mode, 'FI_EFA_FORK_SAFE': '1'},
    depends: efa_standin,
    kwargs: common,
  )
endforeach
