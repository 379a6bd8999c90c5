#!/bin/bash
# run.sh PROGRAM FILTER [PROGRAM FILTER]...
# Runs test programs in one boot of the guest, and joins their TAP. Where there can be no guest, each counts as skipped.
# So it does if TEST_LACKS names something that the build lacks.
set -uo pipefail
guest=$(dirname "$0")/bin/rdma-guest

prepare() {
    [[ -z ${TEST_LACKS-} ]] || { echo "the guest's tests need $TEST_LACKS" && return 77; }
    "$guest" --prepare
}

if [[ $1 != --inside ]]; then
    reason=$(prepare 2>&1)
    case $? in
        0) exec "$guest" "$0" --inside "$@" ;;
        77) ;;
        *) echo "$reason" >&2 && exit 1 ;;
    esac
    for ((count = 0; $# > 0; )); do
        echo "ok $((++count)) - ${1##*/} over $TEST_PROVIDER in the guest # SKIP ${reason##*rdma-guest: }"
        shift 2
    done
    echo "1..$count"
    exit
fi
shift

export TMPDIR=/run  # /tmp asks the host about every name
count=0
status=0
shopt -s lastpipe
while (($# > 0)); do
    "$(realpath "$1")" "$2" | while IFS= read -r line; do
        if [[ $line =~ ^(ok|not ok)\ [0-9]+(.*) ]]; then echo "${BASH_REMATCH[1]} $((++count))${BASH_REMATCH[2]}"; fi
    done || status=1
    shift 2
done
echo "1..$count"
exit "$status"
