lib_sources += files(
  'event_descriptor.cpp',
  'progress_thread.cpp',
  'sleepers.cpp',
  'wait_policy.cpp',
  'waiting.cpp',
  'worker_core.cpp',
  'worker_timers.cpp',
)
