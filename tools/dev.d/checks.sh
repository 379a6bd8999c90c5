# shellcheck shell=bash disable=SC2154  # the lists come from the files beside this one
# The tests and linters, and the count of their results.

passed=0
failed=0
skipped=0
launchers_are_needed=false
guest_is_needed=false

report() {
    printf '%d passed, %d failed, %d skipped\n' "$passed" "$failed" "$skipped"
    ((failed == 0))
}

# Runs a command as one result.
check() {
    printf '\n== %s\n' "$1"
    if "${@:2}"; then
        passed=$((passed + 1))
    else
        printf 'FAILED: %s\n' "$1"
        failed=$((failed + 1))
    fi
}

need_launchers() {
    need_packages "${test_packages[@]}" "${slurm_packages[@]}"
    TEST_OPEN_MPI_5=$(conda_prefix "openmpi=$raced_open_mpi") || exit
    TEST_PMIX_5_0_2=$(conda_prefix openmpi=5.0.3) || exit  # which comes with that PMIx
    TEST_MPICH_5=$(conda_prefix "mpich=$raced_mpich") || exit
    export TEST_OPEN_MPI_5 TEST_PMIX_5_0_2 TEST_MPICH_5
    launchers_are_needed=true
}

need_guest() {
    need_packages "${test_packages[@]}" "${guest_packages[@]}"
    # Old lists name a kernel that is no longer to be had. The tests try again, and say what is wrong.
    RDMA_GUEST_CACHE=$(build_folder "$main")/guest tests/guest/bin/rdma-guest --prepare || update_package_lists
    guest_is_needed=true
}

# build_targets CONFIGURATION [TARGET...]: with no target, it builds the product and all of the tests.
build_targets() {
    need_packages "${test_packages[@]}"
    configure "$1" -Dtests=enabled && ninja -C "$(build_folder "$1")" --quiet "${@:2}"
}

# libfabric 1.17 reads all of the kernel's symbols as each process starts, which takes a fifth of the tests' CPU time.
# Root can hide them from a command, in a mount namespace of its own.
without_kallsyms() {
    local hide='mount --bind /dev/null /proc/kallsyms'
    if unshare --mount sh -c "$hide" 2>/dev/null; then unshare --mount sh -c "$hide"' && exec "$@"' - "$@"; else "$@"; fi
}

# Runs the suites in a configuration, and counts each test case.
test_suites() {
    local name=$1 folder log status=0 suite suites=() skips failures
    folder=$(build_folder "$name")
    log="$folder/meson-logs/$name.txt"
    for suite in "${@:2}"; do suites+=(--suite "$suite"); done
    need_packages "${test_packages[@]}"
    if [[ $name != libfabric2 ]] && ! pkg-config --atleast-version=1.18 libfabric; then suites+=(--no-suite rxm); fi
    [[ $name != libfabric2 ]] || suites+=(--no-suite sim --no-suite verbs)
    printf '\n== tests (%s) in the %s configuration\n' "${*:2}" "$name"
    rm -f "$log"
    # The tests choose their own providers and settings.
    (
        unset "${!WEFT_@}" FI_PROVIDER
        # The main configuration runs nearly every program. In the others, Meson builds only what the suites depend on.
        if [[ $folder == "$(build_folder "$main")" ]]; then
            build_targets "$name" || exit
            suites+=(--no-rebuild)
        else
            configure "$name" -Dtests=enabled || exit
        fi
        # Many tests spend their time waiting for a timeout, so more run than there are cores.
        in_configuration "$name" without_kallsyms meson test -C "$folder" --num-processes $(($(nproc) + 2)) \
            --print-errorlogs --logbase "$name" "${suites[@]}"
    ) || status=$?

    [[ -e $log ]] || log=/dev/null
    grep '^ok .* # SKIP' "$log" | sed 's/^ok [0-9]* - /skipped: /' | sort -u || true
    skips=$(grep -c '^ok .* # SKIP' "$log") || true
    failures=$(grep -c '^not ok ' "$log") || true
    # A build that fails, or a test program that dies, reports nothing itself.
    if ((status != 0 && failures == 0)); then failures=1; fi
    passed=$((passed + $(grep -c '^ok ' "$log" || true) - skips))
    skipped=$((skipped + skips))
    failed=$((failed + failures))
    if $launchers_are_needed && grep -qiE '^ok .* # SKIP.*(slurm|srun|pmix|\bmpi|openmpi|namespaces)' "$log"; then
        echo "FAILED: the tests under launchers must not be skipped here"
        failed=$((failed + 1))
    fi
    if $guest_is_needed && grep -q '^ok .* in the guest # SKIP' "$log"; then
        echo "FAILED: the tests in the guest must not be skipped here"
        failed=$((failed + 1))
    fi
}

sources() {
    find include lib providers shmem tools examples tests -regex '.*\.\([ch]\(pp\)?\|cu\)' | sort
}

scripts() {
    {
        find docs tools tests -name '*.sh'
        grep -rlE '^#!(/usr/bin/env |/bin/|/bin/busybox )(ba)?sh' .ci shmem tools tests --exclude='*.?pp' --exclude='*.in'
    } | sort -u
}

format_sources() {
    need_packages "clang-format-$llvm"
    sources | xargs -d '\n' "clang-format-$llvm" "$@"
}

check_scripts() {
    scripts | xargs -d '\n' shellcheck -x
}

# units_of FOLDER: what that build gives to the compiler. In a unity build, one unit includes many sources.
units_of() {
    sed -nE 's/^ *"file": "(.*\.c(pp)?)",?$/\1/p' "$1/compile_commands.json" | (cd "$1" && xargs realpath) |
        grep -v '/meson_pch-' | sed "s|^$(pwd -P)/||" | sort -u
}

# Prints the arguments of a run of clang-tidy on each line.
tidy_runs() {
    units_of "$1" | sed "s|^|-p $1 |"
    # Programs outside the build, which see only the public headers.
    sources | sed -nE -e 's|^tests/packaging/.*\.c$|& -- -std=c99 -Iinclude|p' \
        -e 's|^tests/packaging/.*\.cpp$|& -- -std=c++20 -Iinclude|p'
}

# tidy_sources FOLDER [FLAG...]
tidy_sources() {
    local file built
    ninja -C "$1" --quiet shmem/shmem.h || return  # it is generated, and the folder may never have been built
    built=$(units_of "$1" && units_of "$1" | grep "^$1/" | xargs -r cat)
    for file in $(sources | grep -E '\.c(pp)?$' | grep -v '^tests/packaging/'); do
        if [[ $built != *"$file"* ]]; then
            echo "skipped: $file is not built here, so its flags are not known"
            skipped=$((skipped + 1))
        fi
    done
    sed -i 's/ -mstringop-strategy=libcall//' "$1/compile_commands.json"  # clang refuses this option of GCC's
    tidy_runs "$1" | xargs -L 1 -P "$(nproc)" "clang-tidy-$llvm" --quiet "${@:2}" \
        2> >(grep -v ' warnings\? generated\.$' >&2)
}

tidy_each_file() {
    need_packages "${lint_packages[@]}"
    configure tidy -Dtests=enabled
    check clang-tidy tidy_sources build-tidy
}

# Most of clang-tidy's time goes to the headers, which a unity build parses far less often. The static analyser does not
# look into included sources, and the units lie outside the folders whose .clang-tidy turns these checks off.
tidy_in_batches() {
    local off=('clang-analyzer-*' bugprone-{suspicious-include,chained-comparison,invalid-enum-default-initialization})
    need_packages "${lint_packages[@]}"
    configure strict -Dtests=enabled
    check "clang-tidy, in batches" tidy_sources build-strict --extra-arg=-Wno-error --checks="$(printf -- -%s, "${off[@]}")"
}

lint_quickly() {
    need_packages "${lint_packages[@]}"
    check clang-format format_sources --dry-run --Werror
    check shellcheck check_scripts
    check flake8 flake8 --max-line-length 120 fortran shmem tools tests tests/launch/bin/mock-flux
    check mypy mypy --strict --cache-dir build/mypy --config-file tools/plot/mypy.ini --python-version 3.10 tools/bench/race fortran
    check "mypy of shmem" mypy --strict --cache-dir build/mypy shmem/generate
    check "mypy of weft-plot" mypy --strict --cache-dir build/mypy --config-file tools/plot/mypy.ini tools/plot
    check "the planted bugs fit the sources" bugs_can_be_planted
    # Some warnings come only from the optimiser, so this is a real build.
    check "compiler warnings" build_targets strict
}

run_lint_command() {
    case $* in
        '')
            lint_quickly
            tidy_each_file
            ;;
        --quick) lint_quickly ;;
        --tidy) tidy_in_batches ;;
        *) wrong_use "lint does not take $*" ;;
    esac
}
