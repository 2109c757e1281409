"""Adds kernels to a repository, as each distribution lays them out."""

import io
import tarfile
from pathlib import Path

from corereloc import files
from tests.support import repositories as repos

EXAMPLE = Path(files.BUNDLED) / "example"
BTF = {series: (EXAMPLE / f"linux-{series}.btf").read_bytes() for series in ("5.10", "6.1", "6.12")}


def add_ubuntu_build(root, abi, version, series="6.1", source="linux-signed", meta="generic"):
    """As Ubuntu splits a kernel: a metapackage, the image, and two packages of modules."""
    release, pool = f"{abi}-generic", root / "pool"
    image = {f"boot/vmlinuz-{release}": BTF[series]}
    modules = f"linux-modules-{release}"
    repos.deb(
        pool, f"linux-image-{release}", version, image, Depends=f"kmod, {modules}", Source=source
    )
    repos.deb(
        pool, modules, version, {f"boot/config-{release}": b"CONFIG_BUILD=%s\n" % abi.encode()}
    )
    repos.deb(pool, f"linux-modules-extra-{release}", version)
    repos.deb(
        pool, f"linux-image-{meta}", version, Depends=f"linux-image-{release}, linux-firmware"
    )


def add_el_build(root, version, series="6.1", stem="kernel", architecture="x86_64"):
    folder = f"lib/modules/{version}.{architecture}"
    contents = {"": {}, "-core": {f"{folder}/vmlinuz": BTF[series]}, "-modules-core": {}}
    return [
        repos.rpm(root / "Packages", stem + part, version, held, architecture)
        for part, held in contents.items()
    ]


def add_btfhub_file(root, release, data, folder="ubuntu/20.04/x86_64"):
    (root / folder).mkdir(parents=True, exist_ok=True)
    with tarfile.open(root / folder / f"{release}.btf.tar.xz", "w:xz") as archive:
        if data:
            member = tarfile.TarInfo(f"{release}.btf")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def spoil(path, old=b"", new=b""):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new, 1) if old else content[:-9] + b"9 changed")
