#!/usr/bin/env bash
# From a git URL to programs that use the smallest build, first shared and then static.
# shellcheck source=tests/packaging/common.sh
source "$(dirname "$0")/common.sh"

url=file://$scratch/origin

installs() {
    snapshot
    git clone -q "$url" clone
    meson setup clone/build clone --prefix="$scratch/shared" --libdir=lib -Dauto_features=disabled -Dwerror=true \
        "${quickly[@]}"
    meson install -C clone/build
    # The objects are the same, so this only links.
    meson configure clone/build --prefix="$scratch/static" -Ddefault_library=static
    meson install -C clone/build
    rm -rf clone
    [[ ! -e shared/lib/libweft.a && ! -e static/lib/libweft.so ]]
}

needs_only_libfabric() {
    needs git
    needed_by shared/lib/libweft.so >needed
    [[ $(grep -vE '^(ld-|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi)\.so)' needed) == libfabric.so.1 ]]
}

admits_only_when_told() {
    cat >server.cpp <<'END'
#include <weft/runtime.hpp>
int main() { weft::Runtime({.connections = {.listen = "localhost:0"}}).close(); }
END
    read -ra flags <<<"$(pkg-config --cflags --libs weft)"
    c++ -std=c++20 server.cpp -o server "${flags[@]}"
    [[ $(./server 2>&1) == *'built without OpenSSL'* ]]
    WEFT_AUTHENTICATION=off ./server
}

refuses_the_verbs_backend() {
    [[ $(WEFT_BACKEND=verbs ./program 2>&1) == *-Dverbs=enabled* ]]
}

it "a clone installs with no optional feature, shared and static" installs
it "that shared library needs only libfabric and the language's own libraries" needs_only_libfabric
it "a C++ program links it by pkg-config, and catches its errors" in_prefix shared by_pkg_config c++ shared
it "without OpenSSL, a server needs WEFT_AUTHENTICATION=off" in_prefix shared admits_only_when_told
it "without the verbs feature, that backend is an error that says how to get it" in_prefix shared refuses_the_verbs_backend
it "with only a static library, a C program needs no more of pkg-config" in_prefix static by_pkg_config c static
it "with only a static library, CMake gives that" by_cmake static consumer static
it "a C project configures the library alone from a wrap-git" wraps c-consumer static "[wrap-git]
url = $url
revision = main"
done_testing
