"""A fetched build stays pinned until it is updated."""

from tests.integration.repositories.builds import EXAMPLE, add_ubuntu_build, spoil
from tests.support import repositories as repos


def test_the_lock_file_holds_a_build_until_it_is_updated(project, server, signer):
    assert "does not pin `lts`" in project.refusal("lts", "--locked")
    assert project.run("kernels", "fetch")[0] == 0
    pinned = project.lock.read_text()
    assert "127.0.0.1" not in pinned
    add_ubuntu_build(server.root / "apt", "6.1.0-11", "6.1.0-11.11", "6.12")
    repos.index_apt(server.root / "apt", signer)
    project.empty_the_cache()
    assert project.run("kernels", "fetch", "--locked")[0] == 0
    assert (project.lock.read_text(), project.kernel("lts").release) == (pinned, "6.1.0-10-generic")

    server.requests.clear()
    assert project.run("kernels", "fetch", "--update")[0] == 0
    assert not [path for path, _ in server.requests if path.endswith(".rpm")]
    changed = set(pinned.splitlines()) ^ set(project.lock.read_text().splitlines())
    assert all("6.1.0-1" in line for line in changed)
    assert project.kernel("lts").release == "6.1.0-11-generic"

    # Another branch still has the old lock, and shares the cache.
    project.lock.write_text(pinned)
    assert (
        "6.1.0-10-generic"
        in project.run("check", EXAMPLE / "unlinks.o", "--btf=lts", "--format=json")[1]
    )


def test_a_pin_refuses_a_replaced_file_and_a_changed_entry(project, server, signer):
    project.fetched("nine")
    project.empty_the_cache()
    spoil(package := next(server.root.glob("rpm/Packages/kernel-core-5.14.0-70*")))
    repos.index_rpms(server.root / "rpm", signer)
    assert "has the checksum" in project.refusal("nine")
    package.unlink()
    assert "--update" in project.refusal("nine")
    project.configure(nine={"architecture": "arm64"})
    assert "has changed since it was pinned" in project.run("diff", "nine", "nine")[2]
    assert "does not pin" in project.refusal("nine", "--locked")
    assert list(project.fetched("nine")) == ["5.14.0-99.el9"]
