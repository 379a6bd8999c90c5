# shellcheck shell=bash disable=SC2154  # the lists come from the files beside this one
# The tests and linters, and the count of their results.

passed=0
failed=0
skipped=0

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

build_tests() {
    configure "$1" -Dtests=enabled && ninja -C "$(build_folder "$1")" --quiet
}

# Runs the suites in a configuration, and counts each test case.
test_suites() {
    local name=$1 folder log status=0 suite suites=() skips failures
    folder=$(build_folder "$name")
    log="$folder/meson-logs/$name.txt"
    for suite in "${@:2}"; do suites+=(--suite "$suite"); done
    need_packages "${test_packages[@]}"
    if [[ $name != libfabric2 ]] && ! pkg-config --atleast-version=1.18 libfabric; then suites+=(--no-suite rxm); fi
    printf '\n== tests (%s) in the %s configuration\n' "${*:2}" "$name"
    rm -f "$log"
    # The tests choose their own providers and settings.
    (
        unset "${!WEFT_@}" FI_PROVIDER
        build_tests "$name" &&
            in_configuration "$name" meson test -C "$folder" --no-rebuild --print-errorlogs --logbase "$name" "${suites[@]}"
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
}

# Installs to a scratch folder, then builds and runs a program against that alone.
check_install() {
    local root pc status=0
    root=$(mktemp -d)
    (
        meson install -C build --no-rebuild --quiet --destdir "$root" || exit
        pc=$(find "$root" -name weft.pc)
        prefix=$root$(pkg-config --variable=prefix "$pc")
        read -ra flags < <(pkg-config --define-variable=prefix="$prefix" --cflags --libs "$pc")
        c++ -std=c++20 -Wall -Wextra -Werror examples/hello.cpp -o "$root/hello" "${flags[@]}" || exit
        export LD_LIBRARY_PATH=${pc%/pkgconfig/*}
        "$prefix/bin/weft-run" -n 2 "$root/hello" && "$prefix/bin/weft-info" --version && "$prefix/bin/weft-bench" --version
    ) || status=$?
    rm -rf "$root"
    return "$status"
}

sources() {
    find include lib providers tools examples tests \( -name '*.cpp' -o -name '*.hpp' \) -print0 | sort -z
}

format_sources() {
    need_packages "clang-format-$llvm"
    sources | xargs -0 "clang-format-$llvm" "$@"
}

tidy_sources() {
    sources | grep -z '\.cpp$' | xargs -0 -n 1 -P "$(nproc)" "clang-tidy-$llvm" -p build --quiet \
        2> >(grep -v ' warnings\? generated\.$' >&2)
}

# Some warnings come only from the optimiser, so this is a real build.
build_without_warnings() {
    configure strict -Dwerror=true -Dtests=disabled && ninja -C "$(build_folder strict)" --quiet
}

lint() {
    need_packages "${lint_packages[@]}"
    configure default -Dtests=enabled
    check clang-format format_sources --dry-run --Werror
    check shellcheck shellcheck -x tools/dev tools/dev.d/*.sh .ci/run
    check "compiler warnings" build_without_warnings
    check clang-tidy tidy_sources
}
