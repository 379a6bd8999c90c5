lib_sources += files(
  'event_descriptor.cpp',
  'helper.cpp',
  'helper_thread.cpp',
  'parking.cpp',
  'progress_thread.cpp',
  'sleepers.cpp',
  'thread_fence.cpp',
  'wait_policy.cpp',
  'waiting.cpp',
  'worker_core.cpp',
  'worker_timers.cpp',
)
