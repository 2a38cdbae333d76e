#!/usr/bin/env bash
# Fails if the program or library $1 needs a shared library that is not part of glibc.
set -euo pipefail

needed=$(ldd "$1" | awk '{ sub(".*/", "", $1); print $1 }')
grep -q '^libc\.so' <<<"$needed"
if grep -Ev '^(linux-vdso|ld-linux[^.]*|lib(c|m|mvec|dl|rt|pthread))\.so' <<<"$needed"; then
  echo "$1 needs the libraries above, which a user's machine may lack" >&2
  exit 1
fi
