"""Tells whether a kernel has a capability.

A measurement outranks a witness, and a witness outranks the release, since vendors backport.
"""

from collections.abc import Iterable

from corereloc.capabilities.evidence import Evidence, Level
from corereloc.capabilities.row import Capability, series_of, version_of


def all_of(answers: Iterable[bool | None]) -> bool | None:
    given = set(answers)
    if False in given:
        return False
    return None if None in given else True


def _by_stable_releases(row: Capability, level: Level) -> bool | None:
    """Judge a kernel from before the row's release by what its stable series was seen to take."""
    backports, lacking = map(version_of, row.backports), map(version_of, row.lacked_by)
    if any(seen[:2] == level.series and seen <= level.lowest for seen in backports):
        return True
    if any(seen[:2] == level.series and seen >= level.highest for seen in lacking):
        return False
    # A series' first release has no backports, and none goes to a series older than any seen.
    if level.patch_levels == (0, 0) or all(level.series < series_of(b) for b in row.backports):
        return False
    return None


def _by_release(row: Capability, level: Level) -> bool | None:
    if level.series >= series_of(row.since):
        return True
    answer = _by_stable_releases(row, level)
    is_undated = bool(row.perhaps_since) and level.series >= series_of(row.perhaps_since)
    if answer is False and is_undated and level.series not in map(series_of, row.lacked_by):
        return None
    return answer


class Inference:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._answers: dict[Capability, bool | None] = {}

    def has(self, row: Capability) -> bool | None:
        """Return None if nothing tells."""
        if row not in self._answers:
            measured = self.evidence.measured.get(row.name)
            self._answers[row] = self._infer(row) if measured is None else measured
        return self._answers[row]

    def _infer(self, row: Capability) -> bool | None:
        own = self.is_in_source(row), self.is_on_architecture(row), self.is_built(row)
        return all_of((*own, *map(self.has, row.needs)))

    def shortfall(self, row: Capability) -> str:
        """Say what a kernel that lacks a capability would need, as in "needs Linux 5.12"."""
        architecture = self.evidence.architecture
        if self.is_on_architecture(row) is False:
            since = row.since_on(architecture)
            return f"needs Linux {since} on {architecture}" if since else f"{architecture} lacks"
        level = self.evidence.level
        if self.is_in_source(row) is False and (not level or level.series < series_of(row.since)):
            return f"needs Linux {row.since}"
        if lacked := next((needed for needed in row.needs if self.has(needed) is False), None):
            return self.shortfall(lacked)
        if row.config and self.is_built(row) is False:
            unset = (option for option in row.config if not self.evidence.is_set(option))
            return f"needs {' and '.join(unset)}"
        return "this kernel's build leaves out"

    def is_in_source(self, row: Capability) -> bool | None:
        """Tell whether the kernel's source has it, whatever the architecture and the config."""
        evidence, level = self.evidence, self.evidence.level
        if evidence.shows_any(row.declared_by) is False:
            return False
        witnessed = evidence.shows_any(row.witnesses)
        if witnessed or level is None:
            return witnessed
        dated = _by_release(row, level)
        if witnessed is None:
            return dated
        # Upstream renames things, but drops no behaviour. Only a vendor leaves one out.
        is_renamed = level.is_native or level.series > series_of(row.since)
        return bool(dated) and is_renamed and not level.is_backported

    def is_on_architecture(self, row: Capability) -> bool | None:
        evidence, level = self.evidence, self.evidence.level
        if not row.architectures or evidence.architecture is None or level is None:
            return True
        since = row.architectures.get(evidence.architecture)
        if evidence.architecture not in row.architectures:
            answer = None
        elif since is None or (since != row.since and level.series < series_of(since)):
            answer = False
        else:
            answer = True
        if answer or not row.is_interpreted:
            return answer
        lacks_interpreter = evidence.is_set("CONFIG_BPF_JIT_ALWAYS_ON")
        if lacks_interpreter is None:
            return None
        return answer if lacks_interpreter else True

    def is_built(self, row: Capability) -> bool | None:
        """Tell whether the kernel is configured with it."""
        configured = all_of(map(self.evidence.is_set, row.config))
        if configured is None:
            configured = self.evidence.shows_any(row.built)
        # A stand-in for a kernel has no build to speak of.
        return True if configured is None and not self.evidence.is_complete else configured
