# The conformance suite and whole jobs on a real RDMA device, in an emulated guest. Each test is one boot.
guest_tests = executable(
  'guest-tests',
  'completions.cpp',
  'programs.cpp',
  'two_ports.cpp',
  dependencies: shell_dep,
  override_options: unoptimized,
)

guest_env = base_env + keep_memory + {
  'RDMA_GUEST_CACHE': meson.project_build_root() / 'guest',
  'RDMA_GUEST_MEMORY': '4G',
  'RDMA_GUEST_TIMEOUT': '1700',
  'FI_UNIVERSE_SIZE': '32',  # Soft-RoCE's completion queues are too short for the default
  'FI_OFI_RXM_MSG_RX_SIZE': '128',  # to pin the default 4096 buffers would take most of each job's time
}
guest_providers = {'rxm': 'verbs;ofi_rxm', 'direct': 'verbs-direct'}

# The provider, the mode of the conformance suite, which of guest-tests go with it, and the suites.
guest_runs = [
  ['rxm', 'manual', '~[direct]~[exhaustive]', ['guest', 'guest-rxm']],
  ['direct', 'manual', '~[rxm]~[exhaustive]', 'guest'],
  ['rxm', 'epoll', '[exhaustive]', 'guest-exhaustive'],
  ['direct', 'handlers', '[exhaustive]', 'guest-exhaustive'],
]
foreach run : guest_runs
  # A guest with one CPU costs less, since no rank spins, and can run beside other tests.
  is_small = run[2] != '[exhaustive]'
  env = environment(guest_env + {'TEST_PROVIDER': guest_providers[run[0]], 'TEST_MODE': run[1], 'RDMA_GUEST_CPUS': is_small ? '1' : '2'})
  if run[0] == 'direct' and not verbs_dep.found()
    env.set('TEST_LACKS', 'a build with the verbs feature')
  endif
  foreach folder : ['tools', 'examples', 'tests/shmem']
    env.prepend('PATH', meson.project_build_root() / folder)
  endforeach
  test(
    'guest-@0@-@1@'.format(run[0], run[1]),
    find_program('run.sh'),
    args: [conformance, '*', guest_tests, run[2]],
    suite: run[3],
    env: env,
    depends: programs + shmem_programs,
    workdir: meson.current_build_dir(),  # the guest caches what lies outside it
    is_parallel: is_small,
    priority: is_small ? 4 : -3,
    kwargs: common,
  )
endforeach
