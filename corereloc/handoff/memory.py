"""Remembers what guests said, under a digest of all that decided it.

A clean answer is kept under just what the verifier saw of that one program, so it outlives
changes to the others. Any other answer quotes source lines, and is kept for the whole object.
"""

import errno
import hashlib
import marshal
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING

from corereloc.btf import format as fmt
from corereloc.btf.reader import Btf
from corereloc.btf.writer import id_slots, name_slots, record_words
from corereloc.handoff import executor
from corereloc.handoff.dispatch import Answer
from corereloc.handoff.request import Handoff
from corereloc.kernel.cache import Entry
from corereloc.stamp import code_stamp

if TYPE_CHECKING:
    from corereloc.handoff.messages import MapRequest, ProgramRequest, Reply

_PART = "replies"
# These tell of the guest's memory or of a passing state, and not of the program.
_PASSING_ERRORS = (errno.ENOMEM, errno.EAGAIN, errno.EINTR, errno.EMFILE, errno.ENOSPC)


def digest(*parts: object) -> bytes:
    """Digest plain values."""
    # Version 2 writes equal values alike. Later ones show which objects are shared.
    return hashlib.sha256(marshal.dumps(parts, 2)).digest()  # type: ignore[arg-type]


class _Shapes:
    """Describes types without their ids and string offsets, which any edit shifts."""

    def __init__(self, data: bytes) -> None:
        self._btf = Btf(data, "the object's BTF")
        self._tags: dict[int, list[tuple[int, str]]] = {}
        for tag in self._btf.of_kind(fmt.DECL_TAG):
            self._tags.setdefault(tag.size_or_id, []).append((tag.tail(0), tag.name))
        self.of = cache(self._closure)
        self._record = cache(self._split)

    def _split(self, id: int) -> tuple[bytes, list[int]]:
        """Return a type's own content, and the types that it refers to."""
        if not id:
            return b"", []
        type = self._btf[id]
        words = record_words(type)
        name_places, id_places = name_slots(type.kind, len(words)), id_slots(type.kind, len(words))
        names, ids = [words[at] for at in name_places], [words[at] for at in id_places]
        for at in (*name_places, *id_places):
            words[at] = 0
        return repr((words, self._btf.names_at(names), self._tags.get(id))).encode(), ids

    def _closure(self, root: int) -> bytes:
        hasher, numbers, order = hashlib.sha256(), {root: 0}, [root]
        for id in order:
            content, referents = self._record(id)
            for referent in referents:
                if referent not in numbers:
                    numbers[referent] = len(order)
                    order.append(referent)
            hasher.update(content + repr([numbers[each] for each in referents]).encode())
        return hasher.digest()


class Memory:
    """For one object on one kernel."""

    def __init__(self, handoff: Handoff, machine: bytes, modules: Mapping[str, bytes]) -> None:
        assert handoff.request
        self._handoff = handoff
        self._request = request = handoff.request
        self._recalled_narrowly: set[int] = set()
        self._narrow = cache(self._narrow_entry)
        settings = [
            item
            for item in request.items()
            if item[0] not in ("btf", "maps", "alone", "together", "stand_ins")
        ]
        self._base = digest(code_stamp("handoff"), machine, settings, list(modules.items()))

    @cached_property
    def _whole(self) -> bytes:
        return digest(self._base, self._request["btf"], self._request["maps"])

    @cached_property
    def _shapes(self) -> _Shapes:
        return _Shapes(self._request["btf"])

    @cached_property
    def _maps(self) -> list[bytes]:
        return list(map(self._map, self._request["maps"]))

    def _map(self, wanted: "MapRequest") -> bytes:
        types = self._shapes.of(wanted["key_type"]), self._shapes.of(wanted["value_type"])
        # The verifier reads only what is frozen.
        data = wanted["data"] if wanted["freeze"] else None
        inner = self._map(wanted["inner"]) if wanted["inner"] else None
        plain = {**wanted, "key_type": 0, "value_type": 0, "data": data, "inner": inner}
        return digest(plain | {"map_slots": None}, types)

    def _program(self, program: "ProgramRequest") -> bytes:
        functions, lines = memoryview(program["functions"]).cast("I"), program["lines"]
        portable = {
            "functions": [list(functions[::2]), list(map(self._shapes.of, functions[1::2]))],
            "lines": memoryview(lines).cast("I")[::4].tobytes(),
            "maps": [(at, self._maps[number]) for at, number in program["maps"]],
        }
        return digest({**program, **portable})

    def _narrow_entry(self, step: int) -> Entry | None:
        request = self._request
        if step == executor.MAPS or request["whole_log"] or self._handoff.names_own_types:
            return None
        if step != executor.TOGETHER:
            key = digest(self._base, self._program(request["alone"][step]))
        else:
            programs = request.get("stand_ins", request["together"])
            key = digest(self._base, self._maps, list(map(self._program, programs)))
        return Entry(key.hex())

    def _wide(self, step: int) -> Entry:
        programs: Iterable[ProgramRequest] = ()
        if step != executor.MAPS:
            request = self._request
            programs = (
                request["together"] if step == executor.TOGETHER else [request["alone"][step]]
            )
        return Entry(digest(self._whole, min(step, 0), programs).hex())

    def recall(self, known: dict[int, Answer]) -> dict[int, Answer]:
        """Return answers to more steps, and take from `known` those that no longer hold."""
        found: dict[int, Answer] = {}
        if self._request["test_run"]:
            return found
        if executor.MAPS not in known and (kept := self._wide(executor.MAPS).get(_PART)):
            found[executor.MAPS] = Answer(marshal.loads(kept))
        has_btf = _has_btf(known | found)
        while self._recalled_narrowly and not has_btf:
            del known[self._recalled_narrowly.pop()]
        for step in (s for s in self._handoff.steps if s not in known and s != executor.MAPS):
            narrow = self._narrow(step) if has_btf else None
            if narrow and (kept := narrow.get(_PART)):
                self._recalled_narrowly.add(step)
            else:
                kept = self._wide(step).get(_PART)
            if kept:
                found[step] = Answer(marshal.loads(kept))
        return found

    def prepare(self) -> None:
        """Work out where answers will be kept, while there is nothing to do but wait for them."""
        for step in self._handoff.steps:
            self._narrow(step)

    def keep(self, answers: Mapping[int, Answer], steps: Iterable[int]) -> None:
        maps = answers[executor.MAPS]
        if self._request["test_run"]:
            return
        for step in steps:
            replies, loss = answers[step]
            if loss or not all(map(_is_verdict, replies)):
                continue
            is_clean = not any(r["errno"] for r in replies if r["stage"] != "attach")
            is_narrow = is_clean and not maps.loss and _has_btf(answers)
            entry = (self._narrow(step) if is_narrow else None) or self._wide(step)
            entry.put(_PART, marshal.dumps(replies))


def _has_btf(answers: Mapping[int, Answer]) -> bool:
    """Until the kernel has been asked, it is taken to accept the object's BTF."""
    maps = answers.get(executor.MAPS, Answer([]))
    return all(reply["stage"] != "btf" for reply in maps.replies)


def _is_verdict(reply: "Reply") -> bool:
    return "unasked" not in reply and reply["errno"] not in _PASSING_ERRORS
