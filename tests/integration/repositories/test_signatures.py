"""Nothing is kept that the repository's keys do not vouch for."""

import hashlib
import json
import shutil
import time
from pathlib import Path

import pytest

from corereloc.kernel.sources import machine
from tests.integration.repositories.builds import (
    add_el_build,
    spoil,
)
from tests.support import corpus
from tests.support import repositories as repos


@pytest.mark.parametrize(
    ("name", "path", "old", "says"),
    [
        ("lts", "apt/dists/stable/InRelease", b"Date: ", "bad signature: the file has changed"),
        ("lts", "apt/dists/stable/InRelease", b"-----BEGIN", "bad signature"),
        ("lts", "apt/dists/stable/main/binary-amd64/Packages.gz", b"", "has the checksum"),
        ("lts", "apt/pool/linux-modules-6.1.0-10-*", b"", "has the checksum"),
        ("nine", "rpm/repodata/repomd.xml", b"<revision>", "bad signature: the file has changed"),
        ("nine", "rpm/repodata/repomd.xml.asc", b"\n\n", "bad signature"),
        ("nine", "rpm/repodata/*primary*", b"", "has the checksum"),
        ("nine", "rpm/Packages/kernel-core-5.14.0-70*", b"", "has the checksum"),
        ("old", "hub/ubuntu/20.04/x86_64/*-aws*", b"", "damaged"),
    ],
)
def test_any_changed_file_is_refused(project, server, name, path, old, says):
    spoil(next(server.root.glob(path)), old, old + b"1")
    assert says in project.refusal(name)


def test_text_outside_the_signed_part_counts_for_nothing(project, server):
    top = server.root / "apt/dists/stable"
    spoil(index := top / "main/binary-amd64/Packages.gz")
    row = f"{hashlib.sha256(index.read_bytes()).hexdigest()} {index.stat().st_size}"
    with open(top / "InRelease", "a") as file:
        file.write(f"SHA256:\n {row} main/binary-amd64/Packages.gz\n")
    assert "Packages.gz" in project.refusal("lts")


def test_another_key_no_signature_and_an_expired_release(project, server, signer, stranger):
    repos.index_apt(server.root / "apt", stranger)
    repos.index_rpms(server.root / "rpm", stranger)
    for name in ("lts", "nine"):
        assert f"by the key {stranger.fingerprint}, which is not trusted" in project.refusal(name)
    repos.index_apt(server.root / "apt", None)
    repos.index_rpms(server.root / "rpm", None)
    for name in ("lts", "nine"):
        assert "is not signed" in project.refusal(name)
    repos.index_apt(
        server.root / "apt", signer, "stable", "-oAPT::FTPArchive::Release::ValidTime=1"
    )
    time.sleep(1.1)
    assert "expired on" in project.refusal("lts")


def test_signed_packages_stand_in_for_a_signed_rpm_index(project, server, signer, stranger):
    def publish(by, change=lambda _: None):
        packages = sorted(server.root.glob("rpm/Packages/*-70.el9*"))
        corpus.run("rpmsign", "--delsign", *packages)
        by.sign_rpms(*packages)
        change(next(path for path in packages if "kernel-core" in path.name))
        repos.index_rpms(server.root / "rpm", None)

    publish(stranger)
    assert "which is not trusted" in project.refusal("nine")
    publish(signer)
    assert list(project.fetched("nine")) == ["5.14.0-70.el9"]
    project.empty_the_cache()
    publish(signer, lambda path: spoil(path, b"for a test", b"for a TEST"))
    assert "bad signature: the file has changed" in project.refusal("nine", "--update")
    add_el_build(server.root / "rpm", "5.14.0-71.el9")
    signer.sign_rpms(*server.root.glob("rpm/Packages/*-71.el9*"))
    spoil(next(server.root.glob("rpm/Packages/kernel-core-*-71.el9*")))
    repos.index_rpms(server.root / "rpm", None)
    assert "its files have changed" in project.refusal("nine", "--update")


def test_sha1_may_certify_a_key_but_not_sign_an_index(project, server):
    with repos.Signer("rsa2048", "--cert-digest-algo=SHA1") as old:
        shutil.copy(old.key, project.folder / "key.asc")
        old.detach(server.root / "rpm/repodata/repomd.xml", ".asc", "--digest-algo=SHA1")
        assert "bad signature" in project.refusal("nine")
        old.detach(server.root / "rpm/repodata/repomd.xml", ".asc", "--digest-algo=SHA256")
        assert project.fetched("nine")


def test_a_downloaded_key_must_have_a_listed_fingerprint(project, server, signer, stranger):
    (server.root / "both.asc").write_bytes(
        stranger.key.read_bytes() + b"\n" + signer.key.read_bytes()
    )
    keys = {"keys": [f"{server.url}/moved.asc", f"{server.url}/both.asc"]}
    project.configure(debs=keys | {"fingerprints": [stranger.fingerprint]})
    assert "which is not trusted" in project.refusal("lts")
    project.configure(debs=keys | {"fingerprints": [signer.fingerprint]})
    assert project.fetched("lts")


def test_btfhub_by_githubs_listing_and_by_signed_sums(project, server, signer):
    hub = server.root / "hub"
    paths = [str(path.relative_to(hub)) for path in sorted(hub.rglob("*.xz"))]
    digests = corpus.run("git", "hash-object", *paths, cwd=hub, text=True).split()
    tree = [{"path": "ubuntu/focal", "mode": "120000"}] + [
        {"path": path, "mode": "100644", "sha": digest, "size": (hub / path).stat().st_size}
        for path, digest in zip(paths, digests, strict=True)
    ]
    (server.root / "tree.json").write_text(json.dumps({"tree": tree, "truncated": False}))
    (hub / "SHA256SUMS").write_bytes(corpus.run("sha256sum", *paths, cwd=hub))
    project.configure(hub={"keys": ["key.asc"]})
    assert "is not signed" in project.refusal("old")
    signer.detach(hub / "SHA256SUMS")
    ways = [{"keys": ["key.asc"]}, {"listing": f"{server.url}/tree.json"}]
    for way in ways:
        project.configure(hub=way)
        assert list(project.fetched("old", "--update")) == ["5.4.0-1009-aws"]
        project.empty_the_cache()
    spoil(hub / paths[0])
    for way in ways:
        project.configure(hub=way)
        assert "has the checksum" in project.refusal("old", "--update")


def test_a_shipped_repository_can_be_given_a_mirror_and_keeps_its_keys(project, server, signer):
    repos.index_apt(server.root / "apt", signer, "noble-updates")
    mirror = f'[repositories.ubuntu]\nurl = "{server.url}/apt"\n'
    Path("kernels.toml").write_text(mirror)
    assert "which is not trusted" in project.refusal("ubuntu-24.04")
    Path("kernels.toml").write_text(f'{mirror}keys = "key.asc"\n')
    assert list(project.fetched("ubuntu-24.04")) == ["6.1.0-10-generic"]


def test_debians_own_mirror_is_verified_with_the_keys_that_ship(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "DEBIAN_KEYRING", str(tmp_path / "absent"))
    with corpus.suite("bookworm-backports") as apt:
        assert apt.kernel_packages("linux-image-cloud-amd64")[0].startswith("linux-image-6.")
