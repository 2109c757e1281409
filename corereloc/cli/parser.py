"""Every command's options."""

import argparse
from typing import Any, NoReturn

from corereloc import __version__

_EXIT_STATUS = """exit status:
  0  nothing wrong
  1  a relocation error, a program that fails, or a finding of severity error
  2  bad usage or unreadable input
  3  the question could not be asked here (no bcc, no privileges, guest lost)"""
_OBJECT_HELP = "a BPF .o, skeleton header or executable; FILE:NAME picks one of several"
_FILES = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}

_FORMATS = ("text", "json", "junit", "sarif", "markdown", "html")

_WAYS_TO_NAME_KERNELS = (
    "`resolve`, `check` and `minimize` take --btf, `verify` takes "
    "--vm, and `matrix` takes --kernels"
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized") and {"--btf", "--vm", "--kernels"} & set(
            message.split()
        ):
            message += f"; {_WAYS_TO_NAME_KERNELS}"
        elif message.endswith("required: OBJ") and self.prog.endswith("matrix"):
            message += "; objects go before --kernels, which takes all that follows it"
        super().error(message)


class _Once(argparse.Action):
    """argparse would keep the last, and the run would pass without a look at the first."""

    def __call__(self, _parser: Any, options: Any, value: Any, _spelling: Any = None) -> None:
        if getattr(options, self.dest) not in (self.default, value):
            raise argparse.ArgumentError(self, "takes one value, and was given two")
        setattr(options, self.dest, value)


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("is empty; is a shell variable not set?")
    return text


def _file(parser: Any, *names: str, **details: Any) -> None:
    """Add an argument that the shell should complete with file names."""
    if names[0].startswith("-"):
        details.setdefault("action", _Once)
    parser.add_argument(*names, type=_path, **details).complete = _FILES


def _repeated(parser: Any, name: str, metavar: str, help: str, **details: Any) -> None:
    parser.add_argument(name, metavar=metavar, action="append", default=[], help=help, **details)


def _command(commands: Any, name: str, summary: str, *examples: str) -> Parser:
    parser: Parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="example:\n" + "\n".join(f"  corereloc {name} {line}" for line in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    return parser


def _project_options(parser: Parser) -> None:
    group = parser.add_argument_group("project")
    _file(group, "--config", metavar="FILE", help="in place of the nearest corereloc.toml")
    _repeated(group, "--catalogue", "FILE", "a catalogue of your own named kernels")
    _file(group, "--lock", metavar="FILE", help="in place of the project's corereloc.lock")


def _kernel_options(parser: Parser, *, btf: bool = True) -> None:
    group = parser.add_argument_group("kernel")
    if btf:
        text = "BTF, vmlinux, boot image, package or catalogue name (default: the running kernel)"
        _file(group, "--btf", metavar="KERNEL", help=text)
    _file(group, "--kconfig", metavar="FILE", help="the kernel's config")
    _file(group, "--symbols", metavar="FILE", help="its System.map, or a copy of /proc/kallsyms")
    _repeated(group, "--module", "FILE", "a loaded module: a .ko, its BTF, or a folder of them")
    text = "the kernel has no BTF of its own, and this one serves CO-RE only"
    group.add_argument("--external-btf", action="store_true", help=text)
    _project_options(parser)


def _loader_option(parser: Any) -> None:
    text = (
        "whose rules apply: libbpf, cilium or aya, or a release as in cilium@0.17 "
        "(default: as the input shows, or else libbpf)"
    )
    parser.add_argument("--loader", metavar="NAME", help=text)


def _program_options(parser: Parser) -> Any:
    group = parser.add_argument_group("what the application does before loading")
    _loader_option(group)
    _repeated(group, "--program", "GLOB", "load only these programs")
    _repeated(group, "--skip", "GLOB", "do not load these programs")
    return group


def _strict_option(parser: Any) -> None:
    parser.add_argument("--strict", action="store_true", help="exit 1 on warnings and unknowns too")


def _add_resolve(commands: Any) -> None:
    parser = _command(
        commands,
        "resolve",
        "show what the loader will patch, and why",
        "prog.o --btf /sys/kernel/btf/vmlinux",
        "prog.o --btf debian-6.1 --status poisoned -v",
        "prog.o --btf vmlinuz-6.12 -o patched.o",
    )
    _file(parser, "object", metavar="OBJ", help=_OBJECT_HELP)
    _file(parser, "-o", "--output", metavar="PATCHED", help="write the patched object here")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument("--all", action="store_true", help="list each relocation, ungrouped")
    text = "add the candidates tried, and the instruction before and after"
    parser.add_argument("-v", "--verbose", action="store_true", help=text)
    statuses = ("resolved", "poisoned", "error")
    _repeated(parser, "--status", "STATUS", f"show only: {', '.join(statuses)}", choices=statuses)
    _repeated(parser, "--type", "GLOB", "show only relocations on these root types")
    _strict_option(parser)
    _program_options(parser)
    _kernel_options(parser)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N, with I from 1 to N")
    return int(number), int(count)


def _output(text: str) -> tuple[str, str | None]:
    name, _, path = text.partition("=")
    if name not in _FORMATS:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(_FORMATS)}")
    return name, path or None


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} has no name before an =")
    return name, value


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _application_options(parser: Parser) -> None:
    group = _program_options(parser)
    _repeated(
        group, "--set", "NAME=VALUE", "set a global variable, as in a.b[0]=1", type=_assignment
    )
    _repeated(group, "--attach", "PROGRAM=TARGET", "give programs another target", type=_assignment)
    text = "give programs the type of this section name"
    _repeated(group, "--section", "GLOB=SECTION", text, type=_assignment)
    text = "take the first of these programs that loads and attaches"
    _repeated(group, "--one-of", "A,B,...", text, type=_words)
    _repeated(group, "--skip-map", "GLOB", "do not create these maps")
    text = "set max_entries, key_size, value_size, flags, type or the inner map"
    _repeated(group, "--map", "GLOB.FIELD=VALUE", text, type=_assignment)
    text = "it has only these capabilities, as in bpf,perfmon"
    group.add_argument("--caps", metavar="CAP,...", type=_words, help=text)
    text = "the kernel is locked down"
    group.add_argument("--lockdown", choices=("integrity", "confidentiality"), help=text)
    text = "leave out these findings; GLOB matches a program, subject or object"
    _repeated(parser, "--ignore", "CODE[:GLOB]", text)


def _loading_options(parser: Parser) -> None:
    _application_options(parser)
    _report_options(parser)


def _objects_argument(parser: Parser) -> None:
    _file(parser, "objects", metavar="OBJ", nargs="+", help=_OBJECT_HELP)


def _timeout_option(parser: Parser) -> None:
    text = "give up on a guest that is silent for this long (default: 120)"
    parser.add_argument("--timeout", metavar="SECONDS", type=_positive, help=text)


def _guest_options(parser: Parser) -> None:
    _timeout_option(parser)
    text = "ask guests again, even what they have answered before"
    parser.add_argument("--no-cache", action="store_true", help=text)
    text = "exit 1 if the verifier processes more instructions than this for a program"
    parser.add_argument("--budget", metavar="N", type=_positive, help=text)


def _jobs_option(parser: Parser) -> None:
    text = "how many workers or guests to run at once (default: one for each core)"
    parser.add_argument("-j", "--jobs", metavar="N", type=_positive, help=text)


def _report_options(parser: Parser) -> None:
    group = parser.add_argument_group("report")
    text = f"{', '.join(_FORMATS)}; with =FILE it goes to that file, and may be repeated"
    _repeated(group, "--format", "FORMAT[=FILE]", text, type=_output)
    _file(group, "--baseline", metavar="OLD.json", help="fail only on what this report lacks")
    text = "accept what this run finds, by writing it to the --baseline file"
    group.add_argument("--update-baseline", action="store_true", help=text)
    group.add_argument("-v", "--verbose", action="store_true", help="leave nothing out")
    _strict_option(group)


def _add_matrix(commands: Any) -> None:
    parser = _command(
        commands,
        "matrix",
        "check every object on every kernel",
        "prog.o --kernels /boot btfhub-archive/ubuntu",
        "./agent --kernels debian --vm",
    )
    _objects_argument(parser)
    text = "kernels in any form, folders to search, or names from the catalogue"
    _file(parser, "--kernels", metavar="KERNEL", nargs="+", action="extend", help=text)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--resolve-only", action="store_true", help="only resolve the relocations")
    mode.add_argument("--vm", action="store_true", help="boot each kernel and ask its verifier")
    _jobs_option(parser)
    text = "take only this share of the kernels; `corereloc merge` joins the JSON"
    parser.add_argument("--shard", metavar="I/N", type=_shard, action=_Once, help=text)
    _guest_options(parser)
    _loading_options(parser)
    _kernel_options(parser, btf=False)


def _add_check(commands: Any) -> None:
    parser = _command(
        commands,
        "check",
        "predict whether each program will load and read the right data",
        "prog.o",
        "prog.o --btf debian-5.10 --set verbose=1 --format sarif=report.sarif",
    )
    _objects_argument(parser)
    _loading_options(parser)
    _kernel_options(parser)
    _jobs_option(parser)


def _add_requires(commands: Any) -> None:
    summary = "tell the oldest kernel that each program needs, and why"
    parser = _command(commands, "requires", summary, "prog.o", "prog.o --min-kernel 5.10")
    _objects_argument(parser)
    text = "exit 1 if a program needs a later kernel than this"
    parser.add_argument("--min-kernel", metavar="X.Y", help=text)
    text = "x86, arm64, s390 and so on (default: as the object shows, or else x86)"
    parser.add_argument("--arch", metavar="ARCH", help=text)
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument("-v", "--verbose", action="store_true", help="leave nothing out")
    _jobs_option(parser)
    _application_options(parser)
    _project_options(parser)


def _add_verify(commands: Any) -> None:
    summary = "ask a real verifier, on this machine or in a guest"
    parser = _command(commands, "verify", summary, "prog.o", "prog.o --vm debian-5.10 --log")
    _objects_argument(parser)
    _file(parser, "--vm", metavar="KERNEL", help="boot this kernel in QEMU; needs no privileges")
    parser.add_argument("--log", action="store_true", help="show the verifier's whole log")
    _jobs_option(parser)
    _guest_options(parser)
    _loading_options(parser)
    _kernel_options(parser, btf=False)


def _add_merge(commands: Any) -> None:
    summary = "join the JSON reports of a run that was split with --shard"
    parser = _command(commands, "merge", summary, "shard-*.json --format html=report.html")
    _file(parser, "reports", metavar="REPORT.json", nargs="+")
    _report_options(parser)


def _add_minimize(commands: Any) -> None:
    parser = _command(
        commands,
        "minimize",
        "write the smallest BTF that gives these objects the same relocations",
        "prog.o --btf 5.4.0-91-generic.btf.tar.xz -o min.btf",
        "*.o --btf btfhub-archive -o minimized",
    )
    _objects_argument(parser)
    text = "a kernel, or a folder or set of them (default: the running kernel)"
    _file(parser, "--btf", metavar="KERNEL", action="append", default=[], help=text)
    text = "a file for one kernel, or a folder for several"
    _file(parser, "-o", "--output", metavar="OUT", required=True, help=text)
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="name each file that is skipped"
    )
    _jobs_option(parser)
    _kernel_options(parser, btf=False)
    _loader_option(parser)


def _add_diff(commands: Any) -> None:
    parser = _command(
        commands,
        "diff",
        "show what changed between two kernels, side by side as C",
        "debian-6.1 debian-6.12 --for prog.o",
        "vmlinuz-old vmlinuz-new --type inode --type vfs_unlink",
    )
    _file(parser, "a", metavar="A", help="a kernel")
    _file(parser, "b", metavar="B", help="another kernel")
    text = "compare the members, enumerators and hooks that this object uses"
    _file(parser, "--for", dest="objects", metavar="OBJ", action="append", default=[], help=text)
    _repeated(parser, "--type", "NAME", "compare this whole type or function")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    _project_options(parser)
    _loader_option(parser)


def _add_explain(commands: Any) -> None:
    summary = "tell more about a finding's code, or a kernel's capability"
    parser = _command(commands, "explain", summary, "live-poison", "capabilities")
    text = "with none, list them all; `capabilities` lists the names that [[when]] takes"
    parser.add_argument("code", metavar="CODE", nargs="?", help=text)


def _add_completion(commands: Any) -> None:
    example = "bash > ~/.local/share/bash-completion/completions/corereloc"
    parser = _command(commands, "completion", "print a script for shell completion", example)
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))


def _add_kernels(commands: Any) -> None:
    summary = "list, fetch or remove the catalogue's kernels, or capture one"
    examples = "list", "fetch debian", "clean debian-5.10", "capture -o customer.capture"
    parser = _command(commands, "kernels", summary, *examples)
    actions = ("list", "fetch", "clean", "capture")
    parser.add_argument("action", nargs="?", choices=actions, default="list")
    text = "kernels or sets (default: all, but for fetch those in corereloc.toml)"
    parser.add_argument("names", metavar="NAME", nargs="*", help=text)
    text = "with fetch: get what a guest needs on a machine of another architecture"
    parser.add_argument("--guest", choices=("arm64", "amd64"), help=text)
    parser.add_argument("--mirror", metavar="URL", help="a Debian mirror (default: apt's)")
    pinning = parser.add_mutually_exclusive_group()
    text = "with fetch: move to the repositories' current builds, and pin those"
    pinning.add_argument("--update", action="store_true", help=text)
    text = "with fetch: fail if the lock file would have to change"
    pinning.add_argument("--locked", action="store_true", help=text)
    group = parser.add_argument_group("capture: write one file that stands for a kernel")
    _file(group, "-o", "--output", metavar="FILE", help="where to write it")
    source = group.add_mutually_exclusive_group()
    _file(source, "--vm", metavar="KERNEL", help="capture this one in a guest, not this machine's")
    _file(source, "--btf", metavar="FILE", help="the BTF, if this machine's kernel has none")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    _project_options(parser)


COMMANDS = {
    "resolve": _add_resolve,
    "check": _add_check,
    "requires": _add_requires,
    "verify": _add_verify,
    "matrix": _add_matrix,
    "kernels": _add_kernels,
    "explain": _add_explain,
    "diff": _add_diff,
    "minimize": _add_minimize,
    "merge": _add_merge,
    "completion": _add_completion,
}


def build_parser(only: str | None = None) -> Parser:
    """With `only`, leave out the other commands, which take a few milliseconds to set up."""
    parser = Parser(
        prog="corereloc",
        description="Tell whether a BPF object will load, and read the right data, on a kernel.",
        epilog=f"example:\n  corereloc check prog.o\n\n{_EXIT_STATUS}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"corereloc {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add in COMMANDS.items():
        if only == name or only not in COMMANDS:
            add(commands)
    return parser
