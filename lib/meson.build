# Each folder adds its sources, and the optional libraries and definitions that they need.
lib_sources = []
lib_deps = [libfabric_dep, mlx5_dep, verbs_dep, threads_dep]
lib_args = verbs_args
if get_option('b_sanitize') == 'thread'
  # GCC warns that the sanitizer ignores fences. They order only accesses to memory that processes share.
  lib_args += cpp.get_supported_arguments('-Wno-tsan')
endif
subdir('base')
subdir('transport')
subdir('device')
subdir('engine')
subdir('bootstrap')
subdir('connection')
subdir('health')
subdir('trace')
subdir('progress')
subdir('api')
subdir('simulator')

# GCC's usual limit on a unit's growth is spent on code that rarely runs, and leaves small calls in the fast paths.
# It would also clear a struct of over 80 bytes with `rep stos`, which takes as long as a small call.
speed_args = cpp.get_supported_arguments(
  '-fno-semantic-interposition',
  '--param=inline-unit-growth=70',
  '-mstringop-strategy=libcall',
)

have_shared = get_option('default_library') != 'static'
have_static = get_option('default_library') != 'shared'

# Always built: the shared library is made from it, and the tests link it to reach what that hides. Sharing extracted
# objects instead breaks a unity build in Meson 1.0, whenever the number of files is a multiple of unity_size.
weft_internal = static_library(
  'weft',
  lib_sources + local_sources + ofi_sources + sim_sources + verbs_sources,
  include_directories: [public_includes, internal_includes],
  cpp_args: strict_warnings + lib_args + [version_define] + speed_args,
  dependencies: lib_deps,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['cpp_std=c++20'],  # whatever a parent project uses
  pic: true,
  install: have_static,
)

soversion = 1  # Raise it when programs that were linked with an earlier release must be rebuilt.
exports = meson.project_source_root() / 'packaging' / 'exports.map'
weft_lib = weft_internal
if have_shared
  weft_lib = shared_library(
    'weft',
    link_whole: weft_internal,
    dependencies: lib_deps,
    link_args: '-Wl,--version-script=' + exports,
    link_depends: exports,
    version: meson.project_version(),
    soversion: soversion,
    install: true,
  )
endif

weft_dep = declare_dependency(link_with: weft_lib, include_directories: public_includes, dependencies: threads_dep)
meson.override_dependency('weft', weft_dep)
