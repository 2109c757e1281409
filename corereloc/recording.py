"""Records all that a computation asks of a kernel, so that its result can serve other kernels.

The computation is given a `Watched` stand-in for the kernel. Reading an attribute of that, or
calling it, is a question. A plain answer, such as a number or a name, is noted and handed over.
Any other is handed over as another stand-in. So nothing of the kernel reaches the computation
unnoted, and it would come to the same result on any kernel that answers alike.
"""

import operator
from collections.abc import Callable, Iterator
from copy import copy
from functools import cache, wraps
from inspect import getattr_static
from types import FunctionType
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from corereloc.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_SCALARS = frozenset((type(None), bool, int, float, str, bytes))
_MUTABLE = (list, set, dict)
_HANDED_OVER_AS_STAND_IN = object()


class Question:
    """A function and its arguments, some of which are the answers to earlier questions."""

    __slots__ = ("__weakref__", "function", "has_more_questions", "others", "subject")

    def __init__(self, function: Callable[..., Any], subject: object, *others: object) -> None:
        self.function = function
        self.subject = subject
        self.others = others
        self.has_more_questions = type(subject) is not Question or Question in map(type, others)


_KERNEL = Question(id, None)


class Answers(dict[Question, Any]):
    """One kernel's answers. Each question is put to it once, however many computations ask."""

    def __init__(self, kernel: object) -> None:
        self[_KERNEL] = kernel

    def __missing__(self, question: Question) -> Any:
        if question.has_more_questions:
            given = question.subject, *question.others
            answer = question.function(*[self[a] if type(a) is Question else a for a in given])
        else:
            answer = question.function(self[question.subject], *question.others)  # type: ignore[index]
        self[question] = answer
        return answer


class Recording:
    """The questions of one computation in their order, with what one kernel answered."""

    def __init__(self) -> None:
        self.steps: list[tuple[Question, type, object]] = []
        # Their answers were different objects, and the computation may have compared them.
        self.distinct: list[Question] = []
        # Whether the computation did something that cannot be done again on another kernel.
        self.is_spoilt = False

    def holds_for(self, answers: Answers) -> bool:
        """It stops at the first difference, so it asks nothing that the computation would not."""
        try:
            for question, kind, expected in self.steps:
                answer = answers[question]
                if type(answer) is not kind:
                    return False
                if expected is not _HANDED_OVER_AS_STAND_IN and answer != expected:
                    return False
        except InputError:
            return False
        return len(set(map(id, map(answers.__getitem__, self.distinct)))) == len(self.distinct)


class Inquirer:
    """Makes recordings that share their questions.

    `is_fixed` tells the objects that belong to no kernel, and so are plain. Tuples of the classes
    in `read_in_parts` are plain too, but differ between kernels in parts that are seldom read.
    """

    def __init__(self, is_fixed: Callable[[Any], bool], read_in_parts: tuple[type, ...]) -> None:
        self._is_fixed = is_fixed
        self._read_in_parts = read_in_parts
        self.questions = WeakValueDictionary[tuple[object, ...], Question]()

    def record(self, compute: Callable[[Any], T], answers: Answers) -> tuple[T, Recording]:
        recorder = _Recorder(self, answers)
        return compute(recorder.stand_in(_KERNEL, answers[_KERNEL])), recorder.recording

    def is_plain(self, value: Any) -> bool:
        kind = type(value)
        if kind in _SCALARS:
            return True
        if kind is dict:
            return self._are_plain(value) and self._are_plain(value.values())
        if issubclass(kind, (tuple, list, set, frozenset)):
            return kind not in self._read_in_parts and self._are_plain(value)
        return not issubclass(kind, Watched) and self._is_fixed(value)

    def _are_plain(self, values: Any) -> bool:
        return _SCALARS.issuperset(map(type, values)) or all(map(self.is_plain, values))


class _Items(list[Any]):
    """What an iterator gave. It is run once, and each who asks gets a new one."""


def _to_use_up(answer: Any) -> Any:
    """An answer is kept for whoever asks next, so one that can change is handed over as a copy."""
    if type(answer) is _Items:
        return iter(answer)
    return copy(answer) if type(answer) in _MUTABLE else answer


class _Recorder:
    def __init__(self, inquirer: Inquirer, answers: Answers) -> None:
        self.recording = Recording()
        self._inquirer = inquirer
        self._answers = answers
        self._handed_over: dict[tuple[object, ...], Any] = {}
        self._stand_ins: dict[int, Watched] = {}

    def ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        key = (function, *[a._question if isinstance(a, Watched) else a for a in arguments])
        try:
            answer = self._handed_over[key]
        except KeyError:
            answer = self._handed_over[key] = self._ask_first(key, arguments)
        except TypeError:
            # An argument is no key of a dictionary.
            return self.unrepeatable(function, *arguments)
        return _to_use_up(answer)

    def _ask_first(self, key: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
        questions, is_plain = self._inquirer.questions, self._inquirer.is_plain
        if (question := questions.get(key)) is None:
            if not all(type(each) is Question or is_plain(each) for each in key[1:]):
                return self.unrepeatable(key[0], *arguments)
            question = questions[key] = Question(*key)
        try:
            answer = self._answers[question]
        except Exception:
            self.recording.is_spoilt = True
            raise
        if is_plain(answer):
            self.recording.steps.append((question, type(answer), answer))
            return answer
        self.recording.steps.append((question, type(answer), _HANDED_OVER_AS_STAND_IN))
        return self.stand_in(question, answer)

    def unrepeatable(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The computation goes on as it would have, and its result serves this kernel alone."""
        self.recording.is_spoilt = True
        question = Question(function, *[getattr(each, "_question", each) for each in arguments])
        answer = self._answers[question]
        is_plain = self._inquirer.is_plain(answer)
        return answer if is_plain else _to_use_up(self.stand_in(question, answer))

    def stand_in(self, question: Question, answer: Any) -> Any:
        """An object has one stand-in, so that `is` means what it would without."""
        kind: type = type(answer)
        watched = _watching(kind)(self, question, answer)
        if isinstance(answer, Iterator):
            return _Items(self.ask(list, watched))
        if kind in (list, tuple):
            length = self.ask(len, watched)
            return kind([self.ask(operator.getitem, watched, at) for at in range(length)])
        if _is_equal_by_content(kind):
            return watched
        first = self._stand_ins.setdefault(id(answer), watched)
        if first is watched:
            self.recording.distinct.append(question)
        else:
            self.ask(operator.is_, first, watched)
        return first


class Watched:
    """Stands in for some part of a kernel. `isinstance` takes it for the real thing."""

    def __init__(self, recorder: _Recorder, question: Question, real: object) -> None:
        self._recorder = recorder
        self._question = question
        self._real = real

    def __getattr__(self, name: str) -> Any:
        if isinstance(self._real, tuple) and not hasattr(self._real, name):
            raise AttributeError(name)
        answer = self._recorder.ask(getattr, self, name)
        if not (type(answer) in _MUTABLE or isinstance(answer, Iterator)):
            vars(self)[name] = answer
        return answer

    def __repr__(self) -> str:
        return str(self._recorder.ask(repr, self))

    def __str__(self) -> str:
        return str(self._recorder.ask(str, self))


@cache
def _by_name(function: Callable[..., Any], names: tuple[str, ...]) -> Callable[..., Any]:
    """Return a function that passes its last arguments on by these names."""

    def call(*arguments: Any) -> Any:
        positional = len(arguments) - len(names)
        named = dict(zip(names, arguments[positional:], strict=True))
        return function(*arguments[:positional], **named)

    return call


def _asking(function: Callable[..., Any]) -> Callable[..., Any]:
    def ask(self: Watched, *arguments: Any, **named: Any) -> Any:
        if named:
            by_name = _by_name(function, tuple(named))
            return self._recorder.ask(by_name, self, *arguments, *named.values())
        return self._recorder.ask(function, self, *arguments)

    return ask


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "__bool__": _asking(bool),
    "__call__": _asking(operator.call),
    "__contains__": _asking(operator.contains),
    "__getitem__": _asking(operator.getitem),
    "__iter__": lambda self: iter(self._recorder.ask(list, self)),
    "__len__": _asking(len),
}
# For classes whose objects are equal by their content, and not by being the same object.
_BY_CONTENT: dict[str, Callable[..., Any]] = {
    "__eq__": _asking(operator.eq),
    "__hash__": lambda self: self._recorder.unrepeatable(hash, self),
}


def _is_equal_by_content(kind: type) -> bool:
    return kind.__eq__ is not object.__eq__  # type: ignore[comparison-overlap]


@cache
def _watching(kind: type) -> type[Watched]:
    """Return the class of stand-ins for a class. Python looks for operators only on classes."""
    namespace: dict[str, object] = {
        name: operation for name, operation in _OPERATIONS.items() if name in dir(kind)
    }
    for name in dir(kind):
        method = getattr_static(kind, name)
        if isinstance(method, FunctionType) and not name.startswith("__"):
            namespace[name] = _asking(method)
    if hasattr(kind, "_fields"):
        namespace["__bool__"] = lambda _: True
    if _is_equal_by_content(kind):
        namespace |= _BY_CONTENT
    return type(kind.__name__, (Watched,), namespace | {"__class__": kind})


def one_question(function: F) -> F:
    """Have a recording note what a function returns, and not all that it reads on the way.

    Then kernels that differ in what it reads can still share a result. Its arguments must be parts
    of a kernel or plain values, and it must depend on nothing else.
    """

    @wraps(function)
    def asked(*arguments: Any) -> Any:
        for each in arguments:
            if isinstance(each, Watched):
                return each._recorder.ask(function, *arguments)
        return function(*arguments)

    return asked  # type: ignore[return-value]
