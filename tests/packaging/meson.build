# These compile weft again, which keeps the cores busy while other tests wait for timeouts.
foreach name : ['source_package', 'git_url', 'installed']
  test(
    name.replace('_', '-'),
    find_program(name + '.sh'),
    args: [meson.project_source_root(), meson.project_build_root(), meson.project_version()],
    suite: 'packaging',
    env: base_env,
    depends: [weft_lib, weft_run, weft_info, weft_bench, weft_check, weft_probe] + weft_plot + installed_docs + (have_shmem ? [shmem_lib] : []),
    priority: 1,
    kwargs: common,
  )
endforeach
