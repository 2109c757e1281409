"""Which builds a catalogue's entry finds in each kind of repository."""

import json
import os
import shutil

import pytest

import corereloc
from corereloc.kernel.catalogue import Catalogue
from tests.integration.repositories.builds import BTF, EXAMPLE, add_el_build
from tests.integration.test_shipped_objects import copied, layout
from tests.support import repositories as repos


def test_one_fetch_and_one_matrix_on_an_image_with_no_tools_on_the_host(project, cli, tmp_path):
    image = layout(tmp_path / "layout", {"opt/unlinks.o": (EXAMPLE / "unlinks.o").read_bytes()})
    copied(image, "docker-archive", project.folder / "image.tar")
    options = {"cwd": project.folder, "env": os.environ | {"PATH": ""}}
    assert cli("kernels", "fetch", **options).returncode == 0
    report = json.loads(cli("matrix", "image.tar", "--format", "json", **options).stdout)
    alone = corereloc.check(EXAMPLE / "unlinks.o", project.kernel("old")).cells[0].verdict
    cells = {cell["kernel"]: cell for cell in report["cells"]}
    assert set(cells) == {"lts", "nine", "old"}
    assert {cell["object"] for cell in cells.values()} == {"image.tar:opt/unlinks.o"}
    assert cells["old"]["verdict"] == alone
    assert "error" not in {cell["verdict"] for cell in cells.values()}


def test_a_metapackage_leads_to_the_newest_image_and_its_modules(project):
    parts = ("image", "modules", "modules-extra")
    names = [f"linux-{part}-6.1.0-10-generic_6.1.0-10.10_amd64.deb" for part in parts]
    assert project.fetched("lts") == {"6.1.0-10-generic": names}
    assert project.kernel("lts").config.get("CONFIG_BUILD") == "6.1.0-10"
    assert project.fetched("nine") == {
        "5.14.0-70.el9": [f"kernel-{p}-5.14.0-70.el9.x86_64.rpm" for p in ("core", "modules-core")]
    }
    assert project.kernel("nine").btf.data == BTF["6.1"]


@pytest.mark.parametrize(
    ("name", "fields", "builds"),
    [
        ("lts", {"builds": "all"}, ["6.1.0-10-generic", "6.1.0-9-generic"]),
        ("lts", {"package": "linux-image-generic-hwe", "builds": "all"}, ["6.12.0-1-generic"]),
        ("lts", {"package": "linux-image-6.1.*-generic"}, ["6.1.0-10-generic"]),
        ("lts", {"package": "linux-image-6.1.0-9-generic"}, ["6.1.0-9-generic"]),
        ("nine", {"package": "kernel-core", "builds": "all"}, ["5.14.0-70.el9", "5.14.0-9.el9"]),
        ("nine", {"architecture": "arm64"}, ["5.14.0-99.el9"]),
        ("old", {"package": "*-generic"}, ["5.4.0-26-generic"]),
        (
            "old",
            {"release": "*", "builds": "all"},
            ["5.4.0-1009-aws", "5.4.0-26-generic", "5.4.0-9-generic"],
        ),
    ],
)
def test_which_builds_an_entry_means(project, name, fields, builds):
    project.configure(**{name: fields})
    assert list(project.fetched(name)) == builds


def test_an_rpm_flavour_brings_its_own_packages_of_modules(project, server, signer):
    add_el_build(server.root / "rpm", "5.14.0-70.el9", stem="kernel-uek")
    for part in ("modules-wireless", "modules-internal", "debug-modules", "devel"):
        repos.rpm(server.root / "rpm/Packages", f"kernel-uek-{part}", "5.14.0-70.el9")
    repos.index_rpms(server.root / "rpm", signer)
    project.configure(nine={"package": "kernel-uek"})
    parts = ("core", "modules-core", "modules-wireless")
    names = [f"kernel-uek-{part}-5.14.0-70.el9.x86_64.rpm" for part in parts]
    assert project.fetched("nine") == {"5.14.0-70.el9": names}


def test_each_of_all_builds_is_a_kernel_with_a_name(project):
    project.configure(lts={"builds": "all"})
    project.fetched("lts")
    report = project.run(
        "matrix", EXAMPLE / "unlinks.o", "--kernels", "lts", "-j1", "--format=json"
    )
    labels = {cell["kernel"] for cell in json.loads(report[1])["cells"]}
    assert labels == {"lts@6.1.0-9-generic", "lts@6.1.0-10-generic"}
    assert project.kernel("lts@6.1.0-9-*").btf.data == BTF["5.10"]


def test_a_flat_repository_in_a_folder_with_a_detached_signature(project, server, signer):
    shutil.rmtree(server.root / "apt/dists")
    repos.deb(server.root / "apt", "linux-image-generic", "9", architecture="arm64")
    repos.index_apt(server.root / "apt", signer, None, inline=False)
    project.configure(debs={"url": "../www/apt"}, lts={"suite": "./"})
    assert list(project.fetched("lts")) == ["6.1.0-10-generic"]


@pytest.mark.parametrize("option", ["--general-compress-type=xz", "--checksum=sha512"])
def test_other_forms_of_an_rpm_index_behind_a_mirror_list(project, server, signer, option):
    repos.index_rpms(server.root / "rpm", signer, option)
    (server.root / "9-x86_64.list").write_text(f"# mirrors\n{server.url}/gone\n{server.url}/rpm/\n")
    mirrors = {"url": None, "mirrorlist": f"{server.url}/$releasever-$basearch.list"}
    project.configure(rpms=mirrors, nine={"release": "9"})
    assert list(project.fetched("nine")) == ["5.14.0-70.el9"]


@pytest.mark.parametrize(
    ("name", "fields", "says"),
    [
        ("lts", {"package": "linux-image-absent"}, "has no package `linux-image-absent` in stable"),
        ("lts", {"architecture": "arm64"}, "binary-arm64"),
        ("lts", {"suite": "absent"}, "dists/absent/Release: cannot be downloaded"),
        ("nine", {"package": "kernel-rt"}, "has no package `kernel-rt` for x86_64"),
        ("old", {"release": "99"}, "has no BTF `*` in ubuntu/99"),
    ],
)
def test_what_a_repository_lacks(project, name, fields, says):
    project.configure(**{name: fields})
    assert says in project.refusal(name)


def test_a_listed_package_that_is_gone_does_not_stop_the_other_entries(project, server):
    next(server.root.glob("apt/pool/linux-modules-6.1.0-10-*")).unlink()
    status, output, errors = project.run("kernels", "fetch")
    assert (status, errors.count("\n"), "404" in errors) == (3, 1, True)
    assert "nine" in output
    assert set(Catalogue(["kernels.toml", "corereloc.lock"]).kernels["old"].pin.builds)
