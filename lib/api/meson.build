lib_sources += files(
  'backends.cpp',
  'clock_offset.cpp',
  'closing.cpp',
  'collectives.cpp',
  'connections.cpp',
  'coroutine.cpp',
  'group.cpp',
  'instrumentation.cpp',
  'job_description.cpp',
  'messages.cpp',
  'monitor_setup.cpp',
  'network.cpp',
  'one_sided.cpp',
  'recovery.cpp',
  'subgroup.cpp',
  'replies.cpp',
  'runtime.cpp',
  'same_host.cpp',
  'startup.cpp',
  'worker.cpp',
)

subdir('c')
