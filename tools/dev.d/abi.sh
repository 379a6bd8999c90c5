# shellcheck shell=bash disable=SC2154  # the lists come from the files beside this one
# The records of what programs and peers rely on: the shared library's ABI, and the wire format.

build_abi_libraries() {
    need_packages "${abi_packages[@]}"
    configure abi -Dtests=enabled && ninja -C build-abi --quiet abi-libraries
}

# abi_of NAME: describes `library` or `wire`, without what differs between folders and builds.
abi_of() {
    local flags=(--no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs --short-locs --no-parameter-names
        --type-id-style hash --drop-undefined-syms --exported-interfaces-only)
    if [[ $1 == library ]]; then
        abidw "${flags[@]}" --headers-dir include/weft --drop-private-types build-abi/lib/libweft.so
    else
        abidw "${flags[@]}" build-abi/tests/abi/libwire-format.so
    fi
}

keeps_to_record() {
    build_abi_libraries && abi_of "$1" >"build-abi/$1.abi" &&
        abidiff --no-added-syms "tests/abi/$1.abi" "build-abi/$1.abi"
}

check_abi() {
    if [[ $(uname -m) != x86_64 ]]; then
        echo "skipped: the ABI is recorded only for x86-64"
        skipped=$((skipped + 2))
    else
        check "the ABI" keeps_to_record library
        check "the wire format" keeps_to_record wire
    fi
}

run_abi_command() {
    local name
    case $* in
        '') check_abi && report ;;
        --record)
            build_abi_libraries
            for name in library wire; do abi_of $name >tests/abi/$name.abi; done
            ;;
        *) wrong_use "abi does not take $*" ;;
    esac
}
