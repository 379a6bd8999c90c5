#!/usr/bin/env bash
# man-page.sh LOWDOWN VERSION PAGE
# Prints a tool's page of the manual as a man page. The page begins with the tool's name, and a line that says what it is.
set -euo pipefail
name=$(basename "$3" .md)
sed -E -e '1s/.*/# NAME/' -e "3s/^(.)(.*)\\.\$/$name - \\l\\1\\2/" -e 's/^## (.*)/# \U\1/' -e 's/^### /## /' \
    -e 's/\[([^]]+)\]\([^)]+\)/\1/g' "$3" |
    "$1" -s -Tman --out-no-smarty -M "title=${name^^}" -M section=1 -M "source=weft $2" -M date=
