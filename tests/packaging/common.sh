# shellcheck shell=bash
# What the tests of the packages share. Each takes the source and build folders, works in a scratch folder outside
# both, and reports in TAP. TEST_SCRATCH names a folder to use and keep.

set -u -o pipefail
source_dir=$1
build_dir=$2
scratch=${TEST_SCRATCH:-$(mktemp -d)}
[[ -n ${TEST_SCRATCH-} ]] || trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch" && cd "$scratch" || exit
cp -R "$source_dir/tests/packaging/consumer" "$source_dir/tests/packaging/c-consumer" . || exit

# Only what a test names may be found, and git may see only the scratch repository.
unset DESTDIR CMAKE_PREFIX_PATH "${!GIT_@}"
# Meson adds the build's own library, which would stand in for an installed one that cannot be found.
LD_LIBRARY_PATH=$(tr : '\n' <<<"${LD_LIBRARY_PATH-}" | grep -vF "$build_dir/" | paste -sd :)
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 FI_PROVIDER=shm LC_ALL=C

# shellcheck disable=SC2034  # for the scripts that read this one
quickly=(-Dbuildtype=plain -Doptimization=0 -Dunity=on -Dunity_size=40)
warnings=(-Wall -Wextra -Wpedantic -Werror)
count=0
skipped_status=77

# it SENTENCE COMMAND...: one test case, which fails at the first command that does.
it() {
    local status
    count=$((count + 1))
    (
        set -ex
        "${@:2}"
    ) >case.log 2>&1
    status=$?
    if ((status == 0)); then
        echo "ok $count - $1"
    elif ((status == skipped_status)); then
        echo "ok $count - $1 # SKIP $(<"$scratch/skip-reason")"
    else
        echo "not ok $count - $1"
        tail -n 60 case.log >&2
    fi
}

done_testing() {
    echo "1..$count"
}

skip() {
    echo "$1" >"$scratch/skip-reason"
    exit "$skipped_status"
}

needs() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

# Commits the source folder as it stands to the repository `origin`, so that what is tested is what has been edited,
# whether or not it is committed, or in a repository at all.
snapshot() {
    needs git
    git init -q -b main origin
    git --git-dir=origin/.git --work-tree="$source_dir" add --all
    git -C origin -c user.name=test -c user.email=test@localhost commit -q -m 'The sources under test'
    git -C origin checkout -q .
}

# in_prefix PREFIX COMMAND...: with the variables that a user of that prefix would set.
in_prefix() {
    needs git  # which made the prefix
    local -x PKG_CONFIG_PATH
    PKG_CONFIG_PATH=$(find "$scratch/$1" -name pkgconfig)
    [[ -e $PKG_CONFIG_PATH/weft.pc ]]
    local -x LD_LIBRARY_PATH=${PKG_CONFIG_PATH%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    "${@:2}"
}

job() {
    timeout 120 "$build_dir/tools/weft-run" -n 3 "$@"
}

needed_by() {
    readelf -d "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'
}

# runs shared|static PROGRAM: the consumer is linked in that way, and its three ranks reach each other.
runs() {
    local linked=static
    [[ $(needed_by "$2") != *libweft* ]] || linked=shared
    [[ $linked == "$1" ]]
    [[ $(job "$2" | sort) == $'0 got 102\n1 got 100\n2 got 101' ]]
}

# compiles c|c++ shared|static FLAGS: builds that language's consumer with the flags, and runs it.
compiles() {
    local flags
    read -ra flags <<<"$3"
    if [[ $1 == c ]]; then
        cc -std=c99 "${warnings[@]}" c-consumer/main.c -o program "${flags[@]}"
    else
        c++ -std=c++20 "${warnings[@]}" consumer/main.cpp -o program "${flags[@]}"
    fi
    runs "$2" ./program
}

# by_pkg_config c|c++ shared|static
by_pkg_config() {
    compiles "$1" "$2" "$(pkg-config --cflags --libs weft)"
}

# by_cmake PREFIX PROJECT shared|static [TARGET]
by_cmake() {
    local folder=cmake-$count
    needs git
    needs cmake
    cmake -G Ninja -S "$2" -B "$folder" -DCMAKE_PREFIX_PATH="$scratch/$1" -DLINK_WITH="${4-weft::weft}"
    grep -F "weft_DIR:PATH=$scratch/$1/" "$folder/CMakeCache.txt"
    cmake --build "$folder"
    runs "$3" "$folder/consumer"
}

# wraps PROJECT shared|static WRAP OPTIONS...: configures weft alone inside the project, from the text of a wrap file.
wraps() {
    needs git
    mkdir -p "$1/subprojects"
    printf '%s\n\n[provide]\ndependency_names = weft\n' "$3" >"$1/subprojects/weft.wrap"
    meson setup "$1/build" "$1" --force-fallback-for=weft "${quickly[@]}" -Ddefault_library="$2" "${@:4}"
    [[ -z $(find "$1/build/subprojects" -maxdepth 2 -name tools -o -name examples -o -name tests) ]]
}
