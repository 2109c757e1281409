"""What guests are spared, what they stand in for, and what they can start from."""

import contextlib
import json
import subprocess
import sys
import threading
import time

import pytest

import corereloc
from corereloc.handoff import initramfs, qemu, userspace, vm
from tests.support import attaching, corpus, findings

HEAD = findings.HELPERS + findings.GPL + "static void *(*lookup)(void *, void *) = (void *)1;\n"


@pytest.fixture
def asked(monkeypatch):
    """Record the step of each task that any guest is given."""
    steps, give = [], vm.Session.give
    monkeypatch.setattr(
        vm.Session, "give", lambda s, task: (steps.append(task.step), give(s, task))
    )
    return steps


def test_a_run_pays_only_for_what_changed(build, asked):
    def verify(second, **options):
        source = f"PROGRAM a(void *c) {{ return {unique}; }}\nPROGRAM b(void *c) {{ {second} }}"
        asked.clear()
        return corereloc.verify(build(source), kernel, jobs=1, **options).cells[0]

    unique, kernel = time.time_ns() % 10**9, corpus.kernel("debian-6.12")
    edit = f"return -{unique};"
    verify(f"return {unique};")
    assert sorted(asked)[-2:] == [0, 1]
    edited = verify(edit)
    assert [step for step in asked if step >= 0] == [1]
    assert [(p.verdict, p.attaches) for p in edited.programs] == [("loads", True)] * 2
    assert verify(edit, cache=False).verdict == "loads"
    assert sorted(asked)[-2:] == [0, 1]


def test_an_unchanged_run_boots_nothing(build, monkeypatch):
    obj, kernel = (
        build("PROGRAM wild(long *c) { return *(int *)c[0]; }"),
        corpus.kernel("debian-6.1"),
    )
    first = corereloc.verify(obj, kernel, cache=False).cells
    monkeypatch.setattr(qemu, "Guest", None)
    assert corereloc.verify(obj, kernel).cells == first
    assert first[0].verdict == "fails"


def test_our_own_shortfall_is_never_a_failure(build):
    def table(name, kind, entries, value="long *value;"):
        sizes = f"NUMBER(type, {kind}); NUMBER(max_entries, {entries});"
        using = f"PROGRAM in_{name}(void *c) {{ int key = 0; return lookup(&{name}, &key) != 0; }}"
        return f'struct {{ {sizes} int *key; {value} }} {name} SEC(".maps");\n{using}\n'

    source = (
        HEAD
        + table("large_hash", 5, 1 << 23)
        + table("huge_hash", 1, 1 << 27)
        + table("large_array", 2, 1 << 20, "char (*value)[1500];")
        + table("without_inner", 13, 8, "int *value;")
        + 'struct { NUMBER(type, 27); NUMBER(max_entries, 1 << 30); } ring SEC(".maps");'
    )
    (cell,) = corereloc.verify(build(source), corpus.kernel("debian-6.12")).cells
    assert {program.name: program.verdict for program in cell.programs} == {
        "in_large_hash": "loads",
        "in_huge_hash": "loads",
        "in_large_array": "loads",
        "in_without_inner": "unknown",
    }
    assert (cell.verdict, cell.outcome.exit_status()) == ("unknown", 0)


def test_an_lsm_program_where_bpf_is_not_an_active_lsm(build, tmp_path):
    text = corpus.kernel("debian-6.12").config.text
    (tmp_path / "config").write_text(text.replace(",bpf", ""))
    kernel = corereloc.open_kernel("debian-6.12", kconfig=tmp_path / "config")
    obj = build(findings.GPL + 'SEC("lsm/file_open") int f(void *c) { return 0; }')
    real, predicted = (judge(obj, kernel).cells[0] for judge in (corereloc.verify, corereloc.check))
    assert real.programs[0].attaches is False
    assert [f.message for f in real.findings] == [f.message for f in predicted.findings]
    assert "not an active LSM" in real.findings[0].message


def test_a_guest_runs_code_for_x86_64_v3(tmp_path):
    source = r"""
    #include <stdio.h>
    #include <sys/mount.h>
    int main(void) {
        mount("devtmpfs", "/dev", "devtmpfs", 0, NULL);
        FILE *port = fopen("/dev/ttyS1", "w");
        __asm__ volatile("vpaddd %%ymm0, %%ymm0, %%ymm0; shlx %%rax, %%rax, %%rax" ::: "rax");
        fputs(__builtin_cpu_supports("x86-64-v3") ? "has it\n" : "lacks it\n", port);
        fflush(port);
        for (;;);
    }"""
    corpus.run("gcc", "-static", "-xc", "-", "-o", tmp_path / "init", input=source.encode())
    files = initramfs.archive({"init": (tmp_path / "init").read_bytes()})
    image, said = qemu.boot_image(corpus.kernel("debian-6.12")), b""
    with contextlib.closing(qemu.run(image, files, "", threading.Event())) as chunks:
        while b"\n" not in said:
            said += next(chunks)
    assert said.strip() == b"has it"


def test_from_a_host_of_another_architecture_and_python(monkeypatch):
    monkeypatch.setattr(qemu, "host_architecture", lambda: "arm64")
    monkeypatch.setattr(userspace.Release, "runs_our_bytecode", False)
    monkeypatch.setattr(initramfs, "runtime", initramfs.runtime.__wrapped__)
    userspace.fetch("x86", None, lambda *_: None)
    obj, kernel = attaching.cases()["lockdown-read"], corpus.kernel("debian-6.12")
    (cell,) = corereloc.verify(obj, kernel, cache=False).cells
    assert [(p.verdict, p.attaches) for p in cell.programs] == [("loads", True)]


def test_a_missing_user_space_names_the_command_that_fetches_it(monkeypatch, tmp_path):
    kernel = corpus.kernel("debian-6.12-arm64")
    monkeypatch.setattr(userspace, "folder", lambda _: str(tmp_path / "absent"))
    with pytest.raises(corereloc.CannotAskError, match="kernels fetch --guest arm64"):
        corereloc.verify(attaching.cases()["hooks"], kernel)


def test_this_machine_is_asked_with_cap_bpf_alone():
    def verdicts(*words):
        only_bpf = "setpriv", "--bounding-set=-all,+bpf,+dac_override", "--inh-caps=-all"
        command = [sys.executable, "-m", "corereloc", "verify", attaching.cases()["privileges"]]
        options = "--program", "filter_*", "--format", "json", *words
        done = subprocess.run([*only_bpf, *command, *options], capture_output=True, check=False)
        (cell,) = json.loads(done.stdout)["cells"]
        return [(program["verdict"], program["attaches"]) for program in cell["programs"]]

    # Root could load the second, so its rejection counts only once we know who will load it.
    assert verdicts() == [("loads", None), ("unknown", None)]
    assert verdicts("--caps", "bpf") == [("loads", None), ("fails", None)]


def test_the_budget_from_the_command_line_and_the_settings(build, cli, tmp_path):
    obj = build("PROGRAM f(long *c) { return c[0] + 1; }")
    assert [cli("verify", obj, "--budget", n).returncode for n in (2, 3)] == [1, 0]
    (tmp_path / "corereloc.toml").write_text("budget = 2")
    assert "over budget" in cli("verify", obj).stdout
    assert cli("matrix", obj, "--kernels", "debian-6.1", "--budget", 2).returncode == 2


def test_this_machine_is_never_locked_down(cli):
    done = cli("verify", attaching.cases()["lockdown-read"], "--lockdown", "confidentiality")
    assert (done.returncode, "--vm" in done.stderr) == (3, True)


@pytest.mark.parametrize("whole_log", [False, True])
def test_a_rejection_has_one_cause_whatever_the_log_adds(build, whole_log):
    steps = 'asm volatile("r1 += 1" ::: "r1");' * 40
    obj = build(f"""char data[8];
    PROGRAM f(long *c) {{ char *at = data; {steps}
        return at[c[0] & 63];
    }}""")
    older, newer = (
        corereloc.verify(obj, corpus.kernel(name), whole_log=whole_log).cells[0].findings[0]
        for name in ("debian-newest", "backports-7.3")
    )
    assert newer.subject == older.subject == "RN max value is outside of the allowed memory range"
    assert newer.location == older.location and "at[c[0]" in newer.location.text
