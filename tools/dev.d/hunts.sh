# shellcheck shell=bash disable=SC2154  # the lists come from the files beside this one
# The long searches for bugs: simulated and real faults, planted bugs, and fuzzers.

# Runs `COMMAND... FIRST COUNT` for a share of so many seeds on each core.
share_seeds() {
    local share=$((($1 + $(nproc) - 1) / $(nproc)))
    seq 0 "$share" $(($1 - 1)) | xargs -P "$(nproc)" -I FIRST "${@:2}" FIRST "$share"
}

torture() {
    build_targets default tests/torture/torture-simulated
    share_seeds "${1-1000000}" build/tests/torture/torture-simulated
}

chaos() {
    build_targets default tests/torture/torture-rank tools/weft-run
    PATH=$PWD/build/tests/torture:$PWD/build/tools:$PWD/tests/launch/bin:$PATH tests/torture/chaos.py 0 "${1-1000}" "$(nproc)"
}

# Each line of the list is a name, a file, some text of it and what to put in its place, with tabs between. The
# simulated runs must catch the bug, unless a fifth field names conformance tests that must.
bugs_can_be_planted() {
    local file good
    while IFS=$'\t' read -r _ file good _; do
        grep -qF -e "$good" "$file" || { echo "tools/dev: $file no longer has: $good" >&2 && return 1; }
    done <tests/torture/planted-bugs.tsv
}

plant_bugs() {
    local copy=build/planted name file good bad tests text
    need_packages "${test_packages[@]}"
    bugs_can_be_planted || return
    mkdir -p $copy
    cp -a meson.build meson_options.txt docs examples fortran include lib packaging providers shmem tests tools $copy
    cd $copy || return
    configure default -Dtests=enabled -Dbuildtype=plain -Doptimization=1 || return
    while IFS=$'\t' read -r name file good bad tests; do
        text=$(<"../../$file")
        printf '%s\n' "${text/"$good"/"$bad"}" >"$file"
        if [[ -z $tests ]]; then
            ninja -C build --quiet tests/torture/torture-simulated || return
            check "a planted bug is caught: $name" finds_a_bug
        else
            ninja -C build --quiet tests/conformance-tests || return
            check "a planted bug is caught: $name" fails_conformance "$tests"
        fi
        cp "../../$file" "$file"
    done <tests/torture/planted-bugs.tsv
}

finds_a_bug() {
    local output
    output=$(timeout 300 build/tests/torture/torture-simulated 0 5000 2>&1) || true
    awk '/^seed/ && seen++ { exit } NR <= 4' <<<"$output"
    grep -q '^seed' <<<"$output"
}

fails_conformance() {
    local output
    output=$(TEST_PROVIDER=sim TEST_MODE=manual timeout 300 build/tests/conformance-tests --abort "$1" 2>&1) || true
    grep -E '^(not ok|FAILED in) ' <<<"$output"
}

fuzz() {
    local name names=(frames handshake pmi descriptors settings)
    (($# < 2)) || names=("${@:2}")
    need_packages "${fuzz_packages[@]}"
    CC=clang-$llvm CXX=clang++-$llvm build_targets fuzz "${names[@]/#/tests/fuzz/fuzz-}"
    for name in "${names[@]}"; do
        mkdir -p "build-fuzz/corpus/$name"
        UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 check "fuzzing $name" "build-fuzz/tests/fuzz/fuzz-$name" \
            -max_total_time="${1-600}" -timeout=10 -malloc_limit_mb=32 -verbosity=0 -print_final_stats=1 \
            -artifact_prefix="build-fuzz/$name-" "build-fuzz/corpus/$name"
    done
}
