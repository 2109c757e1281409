"""Odd surroundings end in an answer or in one line, never in a traceback."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.integration.test_folders import CLEAN, EXAMPLE, OBJECT, python

CHECK = ("check", OBJECT, "--btf", CLEAN)
COMMANDS = [
    CHECK,
    (*CHECK, "--format", "json"),
    ("resolve", OBJECT, "--btf", CLEAN),
    ("matrix", OBJECT, "--kernels", CLEAN, EXAMPLE / "linux-5.10.btf", "--resolve-only"),
    ("kernels", "list"),
]


def test_a_terminal_of_no_width(cli):
    assert "loads  on_unlink" in cli(*CHECK, env=os.environ | {"COLUMNS": "0"}).stdout


def test_colour_is_for_terminals_and_for_those_who_ask(cli):
    asking = ("FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR")
    usual = {name: value for name, value in os.environ.items() if name not in asking}
    usual |= {"TERM": "xterm", "COLUMNS": "80"}
    plain, forced = (cli(*CHECK, env=usual | more).stdout for more in ({}, {"FORCE_COLOR": "1"}))
    assert "\x1b" not in plain and "\x1b[32mloads" in forced
    assert re.sub(r"\x1b\[[\d;]*m", "", forced) == plain
    screen, terminal = os.openpty()
    cli(*CHECK, env=usual, preexec_fn=lambda: os.dup2(terminal, 1))
    assert b"\x1b[32mloads" in os.read(screen, 4096)


@pytest.mark.parametrize("words", COMMANDS)
def test_closed_streams(cli, words):
    done = cli(*words, preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    done = cli(*words, preexec_fn=lambda: (os.close(0), os.close(2)))
    assert (done.returncode, bool(done.stdout)) == (0, True)


def test_an_error_never_goes_to_standard_output(cli):
    done = cli("check", "missing.o", preexec_fn=lambda: os.close(2))
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize(
    ("words", "status"),
    [
        *((words, 0) for words in COMMANDS),
        (("matrix", OBJECT, "--kernels", EXAMPLE, "--format", "sarif"), 1),
        (("check", "prog.o"), 2),
        ((*CHECK, "--format", "json=out.json"), 2),
    ],
)
def test_a_deleted_working_folder(cli, tmp_path, words, status):
    (gone := tmp_path / "gone").mkdir()
    done = cli(*words, cwd=gone, preexec_fn=gone.rmdir)
    assert (done.returncode, done.stderr.count("\n")) == (status, int(status == 2)), done.stderr


INTERRUPTS_AN_IMPORT = """
import os, sys, _signal
_signal.signal(2, _signal.default_int_handler)
victim = sys.argv.pop(1)
def hook(event, details):
    global victim
    if event == "import" and details[0] == victim:
        victim = None
        os.kill(os.getpid(), 2)
sys.addaudithook(hook)
from corereloc.cli import run
run()
"""


@pytest.mark.parametrize("module", ["signal", "argparse", "corereloc.errors", "rich.cells"])
def test_an_early_ctrl_c(module):
    done = python(("-c", INTERRUPTS_AN_IMPORT), module, *CHECK)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "corereloc: interrupted\n")


def test_a_crash_is_not_taken_for_findings():
    code = "import corereloc.cli.check as c; c.run = None; from corereloc.cli import run; run()"
    assert python(("-c", code), *CHECK).returncode == 3


def test_the_tests_children_see_ctrl_c_even_in_a_background_job():
    code = "import signal, tests.conftest, subprocess, sys; subprocess.run(sys.argv[1:])"
    child = (sys.executable, "-c", "import signal; print(signal.getsignal(2) == signal.SIG_IGN)")
    done = subprocess.run(
        [sys.executable, "-c", code, *child],
        cwd=EXAMPLE.parents[1],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
        capture_output=True,
        text=True,
        check=True,
        timeout=300,
    )
    assert done.stdout == "False\n"
