#!/bin/sh
# Installs corereloc into .venv, and runs it on the bundled example. Needs no compiler or root.
set -eu
cd "$(dirname "$0")/.."

[ -x .venv/bin/pip ] || python3 -m venv .venv
.venv/bin/pip install -q -e .
PATH="$PWD/.venv/bin:$PATH"

show() {
    printf '\n$ %s\n' "$*"
    # The example has faults on purpose, and finding them is exit status 1.
    "$@" || [ $? = 1 ]
}

kernel=/sys/kernel/btf/vmlinux
[ -r $kernel ] && [ "$(uname -m)" = x86_64 ] || kernel=kernels/example/linux-6.1.btf
show corereloc resolve kernels/example/unlinks.o --btf $kernel
show corereloc matrix kernels/example/unlinks.o --kernels kernels/example/*.btf
printf '\nTo go on with your own object: .venv/bin/corereloc check PROG.o\n'
