#!/usr/bin/env bash
# What this build installs: the library's name and symbols, the headers and the tools.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

installed() {
    find stage -name "$1" | grep .
}

installs() {
    meson install -C "$build_dir" --no-rebuild --quiet --destdir "$scratch/stage"
    diff -r "$source_dir/include/weft" "$(dirname "$(installed runtime.hpp)")"
}

find_library() {
    library=$(installed libweft.so) || skip "this build has no shared library"
}

has_soname() {
    find_library
    [[ $(readelf -d "$library") == *'Library soname: [libweft.so.1]'* && -e $library.1 ]]
}

exported() {
    nm --dynamic --defined-only --demangle --format=just-symbols "$library" | sort -u
}

exports_only_the_api() {
    find_library
    exported | sed -E 's/^(typeinfo|typeinfo name|vtable) for //; s/\[abi:[^]]*\]//g; s/operator.*//; s/[(<].*//' >names
    grep -x weft::Runtime::close names
    diff /dev/null <(grep -vE '^weft(_|::)' names)
    # Every part of every name is one that the public headers use, and no core is more than declared there.
    diff /dev/null <(grep 'Core::' names)
    grep -rohE '\w+' "$source_dir/include/weft" | sort -u >public-words
    diff /dev/null <(grep -oE '\w+' names | sort -u | comm -23 - public-words)
}

exports_all_of_the_c_api() {
    find_library
    cc -E -P "$source_dir/include/weft/weft.h" -I "$source_dir/include" |
        grep -oE '\bweft_\w+\(' | tr -d '(' | sort -u >declared
    exported | grep '^weft_' | diff declared -
}

shares_the_type_of_errors() {
    find_library
    exported | grep -x 'typeinfo for weft::Error'
}

# compile_alone FIND-TESTS...: the headers that those select, with $more_flags.
compile_alone() {
    local flags header headers
    read -ra flags <<<"${more_flags-} -I$(dirname "$(installed runtime.hpp)")/.."
    mapfile -t headers < <(find stage -path '*/weft/*' \( -name '*.h' -o -name '*.hpp' \) "$@" -printf '%p\n')
    ((${#headers[@]} > 0))
    for header in "${headers[@]}"; do
        echo "#include <weft/${header##*/weft/}>" >alone
        c++ -x c++ -std=c++20 "${warnings[@]}" "${flags[@]}" -fsyntax-only alone
        [[ $header != *.h ]] || cc -x c -std=c99 "${warnings[@]}" "${flags[@]}" -fsyntax-only alone
    done
}

mpi_headers_compile_alone() {
    more_flags=$(pkg-config --cflags mpi-c | sed -E 's/(^| )-I/ -isystem /g') || skip "MPI is not installed"
    compile_alone -name 'mpi.*'
}

dropping_a_timed_wait_warns() {
    cat >dropped.cpp <<'END'
#include <weft/worker.hpp>
void drop(weft::Worker& worker, weft::Worker* const (&workers)[1], weft::Counter& counter, weft::Timeout timeout) {
    worker.wait(counter, 1, timeout);
    worker.wait_until([] { return true; }, timeout);
    worker.flush(timeout);
    worker.quiesce(timeout);
    weft::wait_until(workers, [] { return true; }, timeout);
}
END
    c++ -std=c++20 -I"$source_dir/include" -fsyntax-only dropped.cpp 2>warnings
    [[ $(grep -c 'Wunused-result' warnings) == 5 ]]
}

tools_run() {
    local info tool
    info=$(installed weft-info)
    if [[ $(needed_by "$info") == *libweft* ]]; then
        [[ $(readelf -d "$info") == *\$ORIGIN* ]] || skip "the tools name the library's folder by its absolute path"
        [[ $(ldd "$info") == *"libweft.so.1 => $(pwd -P)/stage/"* ]]
    fi
    for tool in weft-run weft-info weft-bench weft-check weft-probe weft-plot; do
        [[ $("$(installed "$tool")" --version) == "$tool "[0-9]* ]]
    done
}

openshmem_programs_build_and_run() {
    local bin flags program
    bin=$(dirname "$(installed weft-oshcc)") || skip "this build has no OpenSHMEM"
    [[ $(readelf -d "$(installed weft-info)") == *\$ORIGIN* ]] || skip "the installed tree cannot be moved"
    printf '%s\n' '#include <mpp/shmem.h>' '#include <pshmem.h>' '#include <shmemx.h>' 'static long count;' \
        'int main(void) {' 'shmem_init();' 'shmem_long_atomic_inc(&count, 0);' 'shmem_barrier_all();' \
        'return shmem_long_g(&count, 0) == 3 ? 0 : 1;' '}' | tee count.c >count.cpp
    "$bin/weft-oshcc" -std=c99 "${warnings[@]}" -c count.c
    "$bin/weft-oshcc" count.o -o from-c
    WEFT_CXX="c++ -std=c++11" "$bin/weft-oshc++" "${warnings[@]}" count.cpp -o from-cpp
    read -ra flags <<<"$(pkg-config --cflags --libs "$(installed weft-shmem.pc)")"
    cc count.c -o from-pkg-config "${flags[@]}" -Wl,-rpath,"$scratch/$(dirname "$(installed libweft-shmem.so)")"
    for program in from-c from-cpp from-pkg-config; do "$bin/weft-oshrun" -np 3 "./$program"; done
}

it "the build installs, with every public header" installs
it "the compiler warns where the result of a timed wait is dropped" dropping_a_timed_wait_warns
it "the shared library has a soname" has_soname
it "the shared library exports only the API" exports_only_the_api
it "the shared library exports just the C functions that weft.h declares" exports_all_of_the_c_api
it "the shared library exports the type of its errors" shares_the_type_of_errors
it "each installed header compiles alone" compile_alone ! -name 'mpi.*'
it "each installed header for MPI compiles alone" mpi_headers_compile_alone
it "the installed tools find their library after the prefix has moved" tools_run
it "OpenSHMEM programs build with the wrappers and with pkg-config, and run" openshmem_programs_build_and_run
done_testing
