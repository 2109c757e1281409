"""A recording holds for another kernel only if all that was read of the first is the same."""

from typing import NamedTuple

import pytest

from corereloc.errors import InputError
from corereloc.recording import Answers, Inquirer, one_question


class Part:
    def __init__(self, name, size=0, parts=()):
        self.name, self.size, self.parts = name, size, list(parts)

    def find(self, name, *, otherwise=None):
        if name == "damaged" and self.size:
            raise InputError(self.name, "is damaged")
        return next((part for part in self.parts if part.name == name), otherwise)

    def each(self):
        yield from self.parts

    @property
    def placed(self):
        return Placed(self.parts[0], self.size)


class Placed(NamedTuple):
    part: Part
    offset: int


def kernel(size=0, a=1, b=2, second="b"):
    return Part("kernel", size, [Part("a", a), Part(second, b)])


def record(compute, first):
    return Inquirer(lambda _value: False, ()).record(compute, Answers(first))


@one_question
def is_large(part):
    return part.size > 10


READERS = {
    "attribute": (lambda k: k.find("a").size, kernel(b=9), kernel(a=9)),
    "absence": (lambda k: k.find("b") is None, kernel(b=9), kernel(second="c")),
    "keyword": (lambda k: k.find("c", otherwise=3), kernel(a=9), kernel(second="c")),
    "list": (lambda k: [part.size for part in k.parts], kernel(size=9), kernel(b=9)),
    "generator": (lambda k: next(k.each()).size, kernel(b=9), kernel(a=9)),
    "generator, twice": (lambda k: [len([*k.each()]) for _ in "12"], kernel(a=9), Part("none")),
    "part of a tuple": (lambda k: k.placed.part.size, kernel(size=9), kernel(a=9)),
    "whole tuple": (lambda k: [*k.placed][1], kernel(a=9), kernel(size=9)),
    "class": (lambda k: isinstance(k.find("b"), Part), kernel(b=9), kernel(second="c")),
    "one question": (lambda k: is_large(k.find("a")), kernel(a=9), kernel(a=11)),
    "a bool and an int": (lambda k: repr(k.find("a").size), kernel(b=9), kernel(a=True)),
}


@pytest.mark.parametrize(("compute", "alike", "unlike"), READERS.values(), ids=READERS)
def test_only_what_was_read_counts(compute, alike, unlike):
    result, recording = record(compute, kernel())
    assert (result, recording.is_spoilt) == (compute(kernel()), False)
    assert compute(alike) == result and recording.holds_for(Answers(alike))
    assert compute(unlike) != result and not recording.holds_for(Answers(unlike))


def test_being_the_same_object_counts_either_way():
    def compare(k):
        return k.parts[0] is k.parts[1]

    twice = Part("kernel", 0, [Part("a")] * 2)
    for first, other in ((kernel(), twice), (twice, kernel())):
        result, recording = record(compare, first)
        assert result == compare(first)
        assert recording.holds_for(Answers(first)) and not recording.holds_for(Answers(other))


def test_a_list_that_is_changed_was_a_copy():
    first = Part("kernel", 0, ["x"])
    _, recording = record(lambda k: k.parts.append("y"), first)
    assert first.parts == ["x"]
    assert not recording.holds_for(Answers(Part("kernel", 0, ["x", "y"])))


@pytest.mark.parametrize(
    "compute",
    [
        lambda k: k.find("c", otherwise=[1]),
        lambda k: k.find("c", otherwise=Part("of who knows what")).name,
        lambda k: len({k.placed, k.placed}),
    ],
)
def test_what_cannot_be_asked_again_is_still_answered(compute):
    result, recording = record(compute, kernel())
    assert (result, recording.is_spoilt) == (compute(kernel()), True)


def test_an_error_is_never_an_answer():
    def tolerant(k):
        try:
            return k.find("damaged")
        except InputError:
            return None

    assert record(tolerant, kernel(size=1))[1].is_spoilt
    assert not record(tolerant, kernel())[1].holds_for(Answers(kernel(size=1)))
