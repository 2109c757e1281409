"""Signed repositories that apt-ftparchive, rpmbuild and createrepo_c made, and a project."""

import json
import os
import shutil

import pytest

import corereloc
from corereloc import cli as command_line
from corereloc.kernel.catalogue import Catalogue
from corereloc.kernel.sources import transfer
from tests.integration.repositories.builds import (
    BTF,
    add_btfhub_file,
    add_el_build,
    add_ubuntu_build,
)
from tests.support import repositories as repos


@pytest.fixture(scope="module")
def signer():
    with repos.Signer() as made:
        yield made


@pytest.fixture(scope="module")
def stranger():
    with repos.Signer("ed25519") as made:
        yield made


@pytest.fixture(scope="module")
def published(tmp_path_factory, signer):
    root = tmp_path_factory.mktemp("published")
    add_ubuntu_build(root / "apt", "6.1.0-9", "6.1.0-9.9", "5.10")
    add_ubuntu_build(root / "apt", "6.1.0-10", "6.1.0-10.10")
    add_ubuntu_build(root / "apt", "6.12.0-1", "6.12.0-1.1~lts", "6.12", "linux-hwe", "generic-hwe")
    repos.index_apt(root / "apt", signer)
    add_el_build(root / "rpm", "5.14.0-9.el9", "5.10")
    add_el_build(root / "rpm", "5.14.0-70.el9")
    repos.rpm(root / "rpm/Packages", "kernel-core", "5.14.0-99.el9", architecture="aarch64")
    repos.rpm(root / "rpm/Packages", "kernel-tools", "5.14.0-99.el9")
    repos.index_rpms(root / "rpm", signer)
    for release in ("5.4.0-9-generic", "5.4.0-26-generic", "5.4.0-1009-aws"):
        add_btfhub_file(root / "hub", release, BTF["5.10"])
    add_btfhub_file(root / "hub", "5.4.0-92-generic", b"")
    (root / "hub/ubuntu/20.04/x86_64/5.4.0-93-generic.failed").touch()
    shutil.copy(signer.key, root / "key.asc")
    return root


@pytest.fixture
def server(published, tmp_path):
    with repos.serving(shutil.copytree(published, tmp_path / "www")) as running:
        running.root = tmp_path / "www"
        yield running


class Project:
    """A folder with a corereloc.toml and a catalogue, and commands run in it."""

    def __init__(self, folder, server, capsys):
        self.folder, self._server, self._capsys = folder, server, capsys
        folder.mkdir()
        shutil.copy(server.root / "key.asc", folder)
        (folder / "corereloc.toml").write_text('catalogue = "kernels.toml"\nkernels = ["fleet"]\n')
        self.lock = folder / "corereloc.lock"
        self.configure()

    def configure(self, **changes):
        url, keys = self._server.url, ["key.asc"]
        tables = {
            "repositories.debs": {"type": "apt", "url": f"{url}/apt", "keys": keys},
            "repositories.rpms": {"type": "rpm", "url": f"{url}/rpm", "keys": keys},
            "repositories.hub": {"type": "btfhub", "url": f"{url}/hub"},
            "kernels.lts": {
                "repository": "debs",
                "suite": "stable",
                "package": "linux-image-generic",
            },
            "kernels.nine": {"repository": "rpms", "package": "kernel"},
            "kernels.old": {"repository": "hub", "distribution": "ubuntu", "release": "20.04"},
            "sets.": {"fleet": ["lts", "nine", "old"]},
        }
        text = ""
        for name, table in tables.items():
            table |= changes.get(name.partition(".")[2], {})
            text += f"[{name.rstrip('.')}]\n"
            text += "".join(f"{k} = {json.dumps(v)}\n" for k, v in table.items() if v is not None)
        (self.folder / "kernels.toml").write_text(text)

    def run(self, *words):
        status = command_line.main(list(map(str, words)))
        return (status, *self._capsys.readouterr())

    def fetched(self, name, *options):
        """Fetch an entry, and return its builds with the names of their files."""
        status, _, errors = self.run("kernels", "fetch", name, *options)
        assert (status, errors) == (0, "")
        (listed,) = Catalogue(["kernels.toml", "corereloc.lock"]).expand([name])
        return {b.name: sorted(os.listdir(listed.folder_of(b))) for b in listed.pin.builds}

    def refusal(self, name, *options):
        """Return the one line with which a fetch fails, having kept no kernel."""
        status, _, errors = self.run("kernels", "fetch", name, *options)
        assert (status in (2, 3), errors.count("\n")) == (True, 1), errors
        assert "not fetched" in self.run("kernels", "list", name)[1]
        return errors

    def kernel(self, name):
        return corereloc.open_kernel(name, catalogues=["kernels.toml", "corereloc.lock"])

    def empty_the_cache(self):
        assert self.run("kernels", "clean")[0] == 0
        assert not list((self.folder.parent / "cache").rglob("*.deb"))


@pytest.fixture
def project(server, tmp_path, monkeypatch, capsys):
    made = Project(tmp_path / "project", server, capsys)
    monkeypatch.chdir(made.folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(transfer, "_RETRY_PAUSES_SECONDS", (0, 0, 0))
    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return made
