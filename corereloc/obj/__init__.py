"""A compiled BPF object: its instructions, functions and `.BTF.ext` tables."""
