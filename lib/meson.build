lib_sources = files(
  'base/log.cpp',
  'base/pages.cpp',
  'base/quantity.cpp',
  'base/secrets.cpp',
  'base/settings.cpp',
  'base/status.cpp',
  'base/text.cpp',
  'bootstrap/exchange.cpp',
  'bootstrap/launcher.cpp',
  'protocol/collective.cpp',
  'protocol/control.cpp',
  'protocol/engine.cpp',
  'protocol/faults.cpp',
  'protocol/frame_store.cpp',
  'protocol/handlers.cpp',
  'protocol/inbox.cpp',
  'protocol/large_receives.cpp',
  'protocol/large_sends.cpp',
  'protocol/leases.cpp',
  'protocol/limits.cpp',
  'protocol/link.cpp',
  'protocol/notifier.cpp',
  'protocol/outbox.cpp',
  'protocol/peer_table.cpp',
  'runtime/closing.cpp',
  'runtime/event_descriptor.cpp',
  'runtime/idler.cpp',
  'runtime/progress_thread.cpp',
  'runtime/runtime.cpp',
  'runtime/sleepers.cpp',
  'runtime/startup.cpp',
  'runtime/waiting.cpp',
  'runtime/worker.cpp',
  'runtime/worker_core.cpp',
  'transport/receive_ring.cpp',
  'transport/transport.cpp',
)

# The tests link this, to reach what the shared library hides.
weft_internal = static_library(
  'weft-internal',
  lib_sources + ofi_sources,
  include_directories: [public_includes, internal_includes],
  cpp_args: strict_warnings + [version_define] + cpp.get_supported_arguments('-fno-semantic-interposition'),
  dependencies: [libfabric_dep, threads_dep],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

weft_lib = library(
  'weft',
  objects: weft_internal.extract_all_objects(recursive: false),
  dependencies: [libfabric_dep, threads_dep],
  version: meson.project_version(),
  install: true,
)

weft_dep = declare_dependency(link_with: weft_lib, include_directories: public_includes, dependencies: threads_dep)
meson.override_dependency('weft', weft_dep)

import('pkgconfig').generate(weft_lib, description: 'A portable messaging runtime on libfabric')
