# shellcheck shell=bash disable=SC2034  # the lists are used by the files beside this one
# The ways in which weft is built and run for its tests.

newer_libfabric=2.6.0
raced_ucx=1.22.0
raced_ucx_cuda=13  # the version of the runtime that its perftest loads
raced_open_mpi=5.0.11
raced_mpich=5.0.2
newer_catch=3.5.4
other_configurations=(libfabric2 asan tsan catch3)

# CI must make the build with warnings as errors anyway, so it tests that one, and does not make the default one.
main=default
[[ -z ${CI-} ]] || main=strict

# conda-forge's libfabric has no headers, so that configuration runs the main build against it.
build_folder() {
    case $1 in
        default) echo build ;;
        libfabric2) build_folder "$main" ;;
        *) echo "build-$1" ;;
    esac
}

configure() {
    local folder options=() attempts=('') attempt prefix output status=1
    local sanitized=(-Dbuildtype=plain -Doptimization=1 -Db_lundef=false) checked='-g1 -D_GLIBCXX_ASSERTIONS'
    # Checks that are calls, and that never return from an error, compile in two thirds of the time.
    local small_checks='--param=asan-instrumentation-with-call-threshold=0 -fno-sanitize-recover=all'
    folder=$(build_folder "$1")
    case ${1/libfabric2/$main} in
        strict) options=(-Dwerror=true) ;;
        asan) options=("${sanitized[@]}" "-Dcpp_args=$checked $small_checks" '-Db_sanitize=address,undefined') ;;
        tsan) options=("${sanitized[@]}" "-Dcpp_args=$checked" -Db_sanitize=thread) ;;
        fuzz) options=("${sanitized[@]}" "-Dcpp_args=$checked -fsanitize=fuzzer-no-link" '-Db_sanitize=address,undefined') ;;
        catch3)
            prefix=$(conda_prefix "catch2=$newer_catch") || return
            options=(-Dbuildtype=plain -Doptimization=1 "-Dpkg_config_path=$prefix/share/pkgconfig")
            ;;
    esac
    # A unity build compiles many files as one, which is several times faster. The tidy folder is never built: it gives
    # clang-tidy a command for each file, since the static analyser does not look into included sources.
    [[ $1 == tidy ]] || options+=(-Dunity=on -Dunity_size=16)
    options+=(-Dtools=enabled -Dexamples=enabled "${@:2}")
    # From then on Ninja keeps the folder up to date.
    if grep -sqxF -e "${options[*]}" "$folder/configured-with"; then return; fi
    # Meson remembers a header that it did not find, even once its package has come, until the folder is wiped.
    [[ ! -e $folder/build.ninja ]] || attempts=(--reconfigure --wipe)
    for attempt in "${attempts[@]}"; do
        output=$(meson setup "$folder" ${attempt:+"$attempt"} "${options[@]}" 2>&1) && status=0 && break
    done
    if ((status != 0)); then
        printf '%s\n' "$output" >&2
        return 1
    fi
    printf '%s\n' "${options[*]}" >>"$folder/configured-with"
}

in_configuration() {
    local prefix
    if [[ $1 == libfabric2 ]]; then
        prefix=$(conda_prefix "libfabric=$newer_libfabric") || return
        local -x LD_LIBRARY_PATH="$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        if [[ $("$(build_folder "$1")/tools/weft-info" --json) != *"\"libfabric\":\"${newer_libfabric%.*}\""* ]]; then
            echo "tools/dev: libfabric $newer_libfabric was not the one loaded" >&2
            return 1
        fi
    fi
    "${@:2}"
}
