#!/usr/bin/env bash
# From `meson dist` to programs that use both kinds of library, with every optional feature that is found here.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

release=weft-$3
archive=$scratch/dist/meson-dist/$release.tar.xz
library_alone=(-Dtools=disabled -Dexamples=disabled -Dtests=disabled)

makes_a_package() {
    snapshot
    meson setup dist origin "${library_alone[@]}"
    meson dist -C dist --no-tests
    tar -xf "$archive"
    diff -r --exclude=.git origin "$release"
}

installs() {
    needs git
    meson setup "$release/build" "$release" --prefix="$scratch/first" -Ddefault_library=both \
        "${quickly[@]}" "${library_alone[@]}"
    meson install -C "$release/build"
    cp "$release/examples/gups.cpp" "$release/examples/c/squares.f90" .
    rm -r "$release"
    mv first moved
}

gups_gives_its_answer() {
    # shellcheck disable=SC2046  # as a user types it
    g++ -std=c++20 gups.cpp -o gups $(pkg-config --cflags --libs weft)
    [[ $(job ./gups --log2-size 16) == *checksum=454873e508d2e8f9* ]]
}

fortran_finds_the_module() {
    needs gfortran
    needs cmake
    # shellcheck disable=SC2046  # as a user types it
    gfortran squares.f90 -o squares $(pkg-config --cflags --libs weft-fortran)
    [[ $(job ./squares) == *"of 9045050 from"* ]]
    mkdir fortran
    printf '%s\n' 'cmake_minimum_required(VERSION 3.19)' 'project(squares Fortran)' 'find_package(weft REQUIRED)' \
        'add_executable(squares ../squares.f90)' 'target_link_libraries(squares weft::fortran)' >fortran/CMakeLists.txt
    cmake -G Ninja -S fortran -B fortran/build -DCMAKE_PREFIX_PATH="$scratch/moved"
    cmake --build fortran/build
    [[ $(job fortran/build/squares) == *"of 9045050 from"* ]]
}

statically() {
    compiles "$1" static "$(pkg-config --static --cflags --libs weft | sed 's/-lweft/-l:libweft.a/')"
}

cmake_finds() {
    rm -rf finder
    mkdir finder
    printf 'cmake_minimum_required(VERSION 3.19)\nproject(finder NONE)\nfind_package(weft %s REQUIRED)\n' "$1" \
        >finder/CMakeLists.txt
    cmake -G Ninja -S finder -B finder/build -Dweft_DIR="$(find "$scratch/moved" -path '*/cmake/weft')" >&2 &&
        echo yes || echo no
}

cmake_checks_the_version() {
    local version=${release#weft-} request
    needs git
    needs cmake
    for request in "${version%%.*}" "$version EXACT" "0...$version"; do [[ $(cmake_finds "$request") == yes ]]; done
    for request in "$version.1" "0.0.1 EXACT" "0...<$version"; do [[ $(cmake_finds "$request") == no ]]; done
}

by_wrap_file() {
    needs git
    wraps consumer shared "[wrap-file]
directory = $release
source_url = file://$archive
source_filename = $release.tar.xz
source_hash = $(cut -d ' ' -f 1 "$archive.sha256sum")" -Dweft:mlx5=disabled
    ninja -C consumer/build
    runs shared consumer/build/consumer
}

# The library's objects are the same, so this only links.
by_wrap_file_from_c() {
    needs git
    cp c-consumer/* consumer
    meson configure consumer/build -Dweft:default_library=static
    ninja -C consumer/build
    runs static consumer/build/consumer
}

needs_no_mlx5() {
    needs git
    pkg-config --exists libibverbs || skip "libibverbs is not installed"
    needed_by consumer/build/subprojects/"$release"/lib/libweft.so >needed
    grep '^libibverbs\.' needed
    diff /dev/null <(grep mlx5 needed)
}

it "meson dist makes a source package that has every file" makes_a_package
it "the source package installs, and the prefix can be moved" installs
it "gups builds with g++ and pkg-config alone, and gives its known answer" in_prefix moved gups_gives_its_answer
it "a C program links the shared library by pkg-config" in_prefix moved by_pkg_config c shared
it "a C++ program links the static library by pkg-config" in_prefix moved statically c++
it "a C program links the static library by pkg-config" in_prefix moved statically c
it "a C++ project gets the shared library and C++20 from CMake" by_cmake moved consumer shared
it "a C project gets the shared library from CMake" by_cmake moved c-consumer shared
it "a C project gets the static library from CMake" by_cmake moved c-consumer static weft::static
it "a Fortran program gets the module from pkg-config and from CMake" in_prefix moved fortran_finds_the_module
it "CMake accepts only the versions that this one serves" cmake_checks_the_version
it "a C++17 project builds the library alone from a wrap-file" by_wrap_file
it "that library, built without the mlx5 feature, needs libibverbs and not libmlx5" needs_no_mlx5
it "a C project builds the static library from a wrap-file" by_wrap_file_from_c
done_testing
