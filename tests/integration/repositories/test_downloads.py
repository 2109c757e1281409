"""Servers that are slow, flaky or behind a proxy."""

import signal
import subprocess
import sys
import threading

import pytest

from tests.integration.repositories.builds import BTF
from tests.support import repositories as repos


def ranges_asked(server):
    return [headers.get("Range") for path, headers in server.requests if "kernel-core" in path]


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_cut_download_is_one_line_and_the_next_fetch_resumes(project, server, serves_ranges):
    server.serves_ranges = serves_ranges
    server.faults[".rpm"] = lambda body, start: body[: 3000 - start]
    assert "cut off after 3,000 of" in project.refusal("nine")
    server.faults.clear()
    server.requests.clear()
    assert project.fetched("nine")
    assert ranges_asked(server) == ["bytes=3000-"]


def test_a_flaky_server_is_outlasted(project, server):
    failures = iter((503, 429))
    server.faults[".rpm"] = lambda body, _: next(failures, body[:1000])
    project.fetched("nine")
    assert project.kernel("nine").btf.data == BTF["6.1"]
    assert len(ranges_asked(server)) > 5


def test_a_wrong_half_from_an_earlier_run_is_replaced(project, server):
    server.faults[".rpm"] = lambda _, start: bytes(3000 - start)
    project.refusal("nine")
    server.faults.clear()
    assert project.fetched("nine")


def test_the_proxy_is_used_and_a_password_is_sent_but_never_shown(project, server, monkeypatch):
    with repos.serving(server.root) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        address = server.url.replace("//", "//user:s3cret@")
        project.configure(debs={"url": f"{address}/apt"}, rpms={"url": f"{address}/absent"})
        project.fetched("lts")
        assert not server.requests
        assert {headers["Authorization"] for _, headers in proxy.requests} == {
            "Basic dXNlcjpzM2NyZXQ="
        }
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert "s3cret" not in project.refusal("nine") + project.lock.read_text()
        assert server.requests


def test_ctrl_c_does_not_wait_for_a_stalled_server(project, server):
    stalled, released = threading.Event(), threading.Event()

    def stall(body, _start):
        stalled.set()
        released.wait(60)
        return body[:0]

    server.faults[".rpm"] = stall
    command = [sys.executable, "-m", "corereloc", "kernels", "fetch", "nine"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as fetching:
        try:
            assert stalled.wait(60)
            fetching.send_signal(signal.SIGINT)
            assert fetching.wait(30) == 130
        finally:
            released.set()
    assert "not fetched" in project.run("kernels", "list", "nine")[1]
