"""The BPF Type Format: bytes in, types out. Nothing here opens a file."""
