"""What the tests and benchmarks are built from: compilers, Debian's files and real libbpf."""
