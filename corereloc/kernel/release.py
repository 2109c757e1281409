"""Release names and version numbers."""

import os
import re

Version = tuple[int, int, int]

_NUMBER = re.compile(r"(\d{1,3})\.(\d{1,3})(?:\.(\d{1,5}))?")
_IN_NAME = re.compile(r"(?:^|[-_])(\d\.\d{1,2}(?![\d]).*)")
_SUFFIXES = re.compile(r"(\.(btf|tar|xz|gz|zst|bz2|lz4|efi|o))+$")


def parse_version(text: str) -> Version | None:
    found = _NUMBER.match(text)
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


def release_from_name(path: str) -> str | None:
    """Read `6.1.0-9-amd64` from `vmlinuz-6.1.0-9-amd64`, or from the folder of a `vmlinux`."""
    folder, name = os.path.split(os.path.abspath(path))
    name = _SUFFIXES.sub("", name)
    if name in ("vmlinux", "vmlinuz", "Image"):
        name = os.path.basename(folder)
    found = _IN_NAME.search(name)
    return found[1] if found and found[1][0] in "3456789" else None


def version_bounds(
    release: str, build: str | None, stated: str | None
) -> tuple[Version, Version] | None:
    """Return the least and greatest that libbpf's LINUX_KERNEL_VERSION could be.

    `build` is what `uname -v` prints, and `stated` is the version that the config gives.
    """
    vendor = re.search(r"Debian (\S+)|\(Ubuntu \S+ (\S+)\)", build or "")
    exact = parse_version(vendor[1] or vendor[2] if vendor else stated or "")
    named = parse_version(release)
    if exact and (vendor or not named or exact[:2] == named[:2]):
        return exact, exact
    if not named:
        return None
    # Debian and Ubuntu put 0 in the release, and libbpf finds the true patch level elsewhere.
    if build is None and not named[2] and ".el" not in release:
        return named, (*named[:2], 255)
    return named, named
