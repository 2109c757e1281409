"""Gives a finding the lines of corereloc.toml that settle it, if the application does as they say.

Where only some kernels have the finding, the lines are a `[[when]]`. That can be added to the end
of any file, however many it has already.
"""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from corereloc import tomltext
from corereloc.btf import format as fmt
from corereloc.capabilities import presence
from corereloc.capabilities.kernel import Capabilities
from corereloc.kernel.whereabouts import TRACEPOINT_TYPE
from corereloc.loader.attach import subject_of
from corereloc.loader.loaded import LoadedObject, LoadedProgram
from corereloc.loader.maps import MAPS_OF_MAPS, Map
from corereloc.loader.sections import Hook
from corereloc.model.verdict import LOADS, Finding, Outcome
from corereloc.recording import one_question
from corereloc.rules import attachment
from corereloc.rules.declared import declared_context
from corereloc.rules.loading.mixed_program_array import sharers_of

# The findings that an application avoids by not loading the program on such a kernel.
_OF_HOOKS = ("missing-target", "cannot-attach", "needs-kernel-btf", "unsupported-program")
_OF_CODE = (
    *("missing-helper", "missing-kfunc", "missing-context-field", "unsupported-instruction"),
    *("live-poison", "skipped-map", "no-alternative", "unsupported-map", "rejected"),
    *("unproved", "too-complex"),
)
_SECTIONS_BY_CONTEXT = {
    "__sk_buff": "tc",
    "xdp_md": "xdp",
    "pt_regs": "kprobe",
    "user_pt_regs": "kprobe",
    "bpf_raw_tracepoint_args": "raw_tracepoint",
    "bpf_perf_event_data": "perf_event",
    "bpf_sock_ops": "sockops",
    "bpf_sock": "cgroup/sock",
    "bpf_sock_addr": "cgroup/connect4",
    "sk_msg_md": "sk_msg",
}
_SECTIONS_BY_PREFIX = {
    **dict.fromkeys(("classifier", "tc"), "tc"),
    **{prefix: prefix for prefix in ("socket", "xdp", "sockops", "sk_msg", "sk_skb", "perf_event")},
    "cgroup_skb": "cgroup/skb",
}
_ENTRY_FAMILIES = ("fentry", "kprobe", "kprobe.multi", "lsm", "tp_btf", "raw_tp", "tracepoint")
_FAMILY_SPELLINGS = {"tp": "tracepoint", "raw_tracepoint": "raw_tp"}
_EXIT_FAMILIES = ("fexit", "kretprobe", "kretprobe.multi")


class _Lines(NamedTuple):
    """Settings in one table: the top level's or, with a `condition`, a `[[when]]`'s."""

    entries: Mapping[str, tomltext.Value]
    table: tuple[str, ...] = ()
    condition: Mapping[str, str] | None = None
    comment: str = ""

    def text(self, scope: tuple[str, ...]) -> str:
        lines = [f"# {self.comment}"] if self.comment else []
        if self.condition:
            lines += [f"[[{tomltext.key(*scope, 'when')}]]", *tomltext.assignments(self.condition)]
            return "\n".join(lines + tomltext.assignments(self.entries, *self.table))
        if scope or self.table:
            lines.append(f"[{tomltext.key(*scope, *self.table)}]")
        else:
            lines.append("# above the file's first table")
        return "\n".join(lines + tomltext.assignments(self.entries))


def with_settings(loaded: LoadedObject, outcome: Outcome, *, is_one_of_many: bool) -> Outcome:
    """In a run of several objects, a name is meant for one of them alone."""
    if not outcome.findings:
        return outcome
    name = glob.escape(os.path.basename(loaded.obj.label).rpartition(":")[2])
    scope = ("objects", name) if is_one_of_many else ()
    advisor, findings = _Advisor(loaded, outcome), []
    for finding in outcome.findings:
        lines = advisor.lines_for(finding)
        settings = lines.text(scope) if lines else finding.settings
        findings.append(finding._replace(settings=settings, remedy=None))
    return outcome._replace(findings=tuple(findings))


def _literal(names: Iterable[str]) -> list[str]:
    return [glob.escape(name) for name in names]


@lru_cache(maxsize=4096)
def _hooked(hook: Hook | None) -> tuple[bool, str] | None:
    """Return whether a hook is at a function's exit, and what it is on, however it gets there."""
    if hook is None or not hook.target:
        return None
    family = _FAMILY_SPELLINGS.get(hook.family, hook.family).removesuffix(".s")
    if family not in _ENTRY_FAMILIES + _EXIT_FAMILIES:
        return None
    name = hook.target.rpartition("/")[2].rpartition(":")[2]
    return family in _EXIT_FAMILIES, f"security_{name}" if family == "lsm" else name


class _Advisor:
    def __init__(self, loaded: LoadedObject, outcome: Outcome) -> None:
        self._loaded = loaded
        self._outcome = outcome
        self._programs = {program.name: program for program in loaded.programs}
        self._maps = {each.name: each for each in loaded.maps}
        self._chosen = {name for names in loaded.choices for name in names}

    def lines_for(self, finding: Finding) -> _Lines | None:
        programs = [self._programs[name] for name in finding.programs if name in self._programs]
        if (remedy := finding.remedy) and remedy.values:
            if remedy.lacks:
                return _Lines(dict(remedy.values), ("set",), self._condition([remedy.lacks]))
            return _Lines(dict(remedy.values), ("set",), comment="as the application sets it")
        if finding.code == "unknown-section":
            guesses = {glob.escape(each.name): self._likely_section(each) for each in programs}
            return _Lines(guesses, ("sections",), comment="the type that the application gives it")
        if finding.code == "placeholder-target":
            families = {glob.escape(each.name): each.hook.family for each in programs if each.hook}
            return _Lines(families, ("sections",), comment="their types alone, with no target")
        if finding.code == "no-attach-target" and programs and not programs[0].member:
            return self._target_to_name(programs[0])
        if finding.code == "invalid-object" and (apart := self._loaded_apart(finding.subject)):
            comment = "it loads these apart, with another array; check them in a run of their own"
            return _Lines({"skip": _literal(apart)}, comment=comment)
        if lines := self._for_map(finding):
            return lines
        if finding.code in _OF_HOOKS and (lines := self._alternatives(programs)):
            return lines
        if finding.code in _OF_HOOKS + _OF_CODE and programs:
            if finding.code != "no-alternative" and self._chosen.issuperset(finding.programs):
                return None
            condition = self._condition(self._lacked(finding, programs[0]))
            return _Lines({"skip": _literal(finding.programs)}, (), condition)
        return None

    def _loaded_apart(self, array: str) -> list[str]:
        """Name the programs that share a program array, and are not of its commonest type."""
        sharers = (p for each, own in sharers_of(self._loaded) if each.name == array for p in own)
        types = {program.name: program.hook.program_type for program in sharers if program.hook}
        kept = max(sorted(types.values()), key=list(types.values()).count, default=None)
        return [name for name, its_type in types.items() if its_type != kept]

    def _target_to_name(self, program: LoadedProgram) -> _Lines:
        name = glob.escape(program.name)
        if program.hook and program.hook.program_type == "struct_ops":
            return _Lines({"skip": [name]})
        comment = "the function that the application names"
        return _Lines({name: "FUNCTION"}, ("attach",), comment=comment)

    def _for_map(self, finding: Finding) -> _Lines | None:
        name = finding.subject.removesuffix(".inner")
        outer = self._maps.get(name)
        if outer is None:
            return None
        table, comment = ("maps", glob.escape(finding.subject)), "as the application sets it"
        named = outer.inner if outer.inner and finding.subject != name else outer
        if finding.code == "map-size":
            return _Lines({"max_entries": max(named.max_entries, 1024)}, table, comment=comment)
        if finding.remedy and finding.remedy.max_entries:
            return _Lines({"max_entries": finding.remedy.max_entries}, table, comment=comment)
        if finding.code == "undecided" and named.is_incomplete:
            return self._completion(named, table, comment)
        is_shared = len(finding.programs) == len(self._outcome.programs)
        if finding.code not in ("unsupported-map", "map-rejected") or not is_shared:
            return None
        if finding.remedy and finding.remedy.map_flags is not None:
            return _Lines({"flags": finding.remedy.map_flags}, table, self._condition(()))
        if finding.code == "unsupported-map" and not (finding.remedy and finding.remedy.is_of_map):
            return None
        lacked = [finding.remedy.lacks] if finding.remedy else [f"map-{named.type}"]
        return _Lines({"skip_maps": _literal([name])}, (), self._condition(lacked))

    def _completion(self, named: Map, table: tuple[str, ...], comment: str) -> _Lines:
        if named.type in MAPS_OF_MAPS:
            shape: dict[str, tomltext.Value] = {"type": "hash", "key_size": 4, "value_size": 8}
            return _Lines(shape | {"max_entries": 1024}, (*table, "inner"), comment=comment)
        sizes = {"key_size": named.key_size, "value_size": named.value_size}
        if named.type == "bloom_filter":
            del sizes["key_size"]
        guesses = {"key_size": 4, "value_size": 8}
        missing = {field: guesses[field] for field, size in sizes.items() if not size}
        return _Lines(missing, table, comment=comment)

    def _likely_section(self, program: LoadedProgram) -> str:
        prefix = program.function.section.name.lstrip("?").partition("/")[0]
        if prefix in _SECTIONS_BY_PREFIX:
            return _SECTIONS_BY_PREFIX[prefix]
        context = declared_context(program)
        name = fmt.essential(context.name) if context else ""
        return _SECTIONS_BY_CONTEXT.get(name, "tracepoint")

    def _alternatives(self, programs: list[LoadedProgram]) -> _Lines | None:
        """Programs of different kinds on one function are most often a choice between them."""
        groups: dict[tuple[str, ...], None] = {}
        failing = {each.name for each in self._outcome.programs if each.verdict != LOADS}
        failing |= {program.name for program in programs}
        for program in programs:
            hooked = _hooked(program.hook)
            alike = [p for p in self._programs.values() if hooked and _hooked(p.hook) == hooked]
            names = [each.name for each in sorted(alike, key=_preference)]
            families = {each.hook.family for each in alike if each.hook}
            is_choice = len(families) == len(alike) and not failing.issuperset(names)
            if not is_choice or not self._chosen.isdisjoint(names):
                return None
            groups[tuple(_literal(names))] = None
        return _Lines({"one_of": list(groups)}) if groups else None

    def _lacked(self, finding: Finding, program: LoadedProgram) -> Iterator[str | None]:
        """Yield what the kernel may lack, that a condition could name."""
        if finding.remedy:
            yield finding.remedy.lacks
        if finding.code in ("missing-helper", "missing-kfunc"):
            yield f"{fmt.essential(finding.subject)}()"
        elif finding.code == "live-poison":
            yield finding.subject
        elif finding.code == "skipped-map":
            yield f"map-{self._maps[finding.subject].type}"
        elif (hook := program.hook) and finding.code in _OF_HOOKS:
            if attachment.is_kprobe(hook) and not hook.family.endswith("syscall"):
                yield f"{attachment.probed_function(hook)}()"
            elif hook.program_type == "tracepoint" and not hook.target.startswith("syscalls/"):
                yield TRACEPOINT_TYPE + hook.target.rpartition("/")[2]
            elif subject := subject_of(hook):
                yield f"{subject[1]}()" if subject[0] == fmt.FUNC else subject[1]

    def _condition(self, lacked: Iterable[str | None]) -> dict[str, str] | None:
        """Name the cause where that can be told of this kernel, and otherwise its series."""
        kernel, capabilities = self._loaded.kernel, self._loaded.capabilities
        for name in filter(None, lacked):
            if presence.has(kernel, capabilities, name) is False:
                return {"lacks": name}
        series = _series_of(capabilities)
        return {"kernel": f"=={series}"} if series else None


@one_question
def _series_of(capabilities: Capabilities) -> str | None:
    bounds = capabilities.files.version_bounds
    return "{}.{}".format(*bounds[0]) if bounds and bounds[0][:2] == bounds[1][:2] else None


def _preference(program: LoadedProgram) -> int:
    """An application tries the cheaper kind first."""
    families = ("fentry", "fexit", "lsm", "tp_btf", "raw_t")
    family = program.hook.family if program.hook else ""
    return next((at for at, each in enumerate(families) if family.startswith(each)), len(families))
