"""The registers and the stack at one point of a program.

Every register and stack slot of every frame has a number, its place. The registers of the callers
lie among the slots, where what a callee learns about a copy reaches them too.
"""

from collections.abc import Callable
from typing import NamedTuple

from corereloc.obj.object import Function
from corereloc.verifier.values import FRAME_BYTES, STACK, Address, Pointer, Value

FRAME_POINTER = 10
ARGUMENTS = range(1, 6)
SAVED_REGISTERS = range(6, 10)
# A register field has four bits, though only eleven values are valid.
REGISTERS = 16
PLACES_PER_FRAME = REGISTERS + FRAME_BYTES // 8
ALL_BYTES = 0xFF


def slot_at(depth: int, offset: int) -> int:
    """Return the place of the slot that holds the byte at a negative offset in a frame."""
    return depth * PLACES_PER_FRAME + REGISTERS - 1 - (offset >> 3)


class Bytes(NamedTuple):
    """A slot that holds no whole register. `written` and `zeros` have a bit for each byte."""

    written: int = ALL_BYTES
    zeros: int = 0
    # A narrow spill at the slot's start.
    spill: Value = None
    spill_size: int = 0
    # The zero that was written last, which remembers where it came from.
    zero: int = 0
    # The address that it holds, of which the verifier knows nothing.
    address: Address | None = None
    # What is left of a spill after a store at a variable offset, where that cannot be read.
    spoilt: int = 0


SCRATCH, UNWRITTEN = Bytes(), Bytes(0)
Slot = Value | Bytes


class Frame(NamedTuple):
    function: Function
    # The call that it returns to.
    call_site: int = -1
    # What a helper that runs it as a callback lets it return.
    results: tuple[int, int] | None = None
    # For a callback: the helper's arguments, and how many times it has now run the callback.
    arguments: tuple[Value, ...] = ()
    rounds: int = 0


class Held(NamedTuple):
    """What a program must give back before it exits."""

    references: frozenset[int] = frozenset()
    # None if paths with and without a lock have met.
    lock: bool | None = False
    rcu_sections: int = 0


class State:
    __slots__ = ("first_place", "forks", "frames", "held", "registers", "slots")

    def __init__(
        self, registers: list[Value], slots: dict[int, Slot], frames: tuple[Frame, ...], held: Held
    ) -> None:
        self.registers = registers
        self.slots = slots
        self.frames = frames
        self.held = held
        # The place of the current frame's R0.
        self.first_place = (len(frames) - 1) * PLACES_PER_FRAME
        # The most branches that the verifier can have left for later on its way here.
        self.forks = 0

    @classmethod
    def at_start(cls, frame: Frame, arguments: list[Value]) -> "State":
        return cls(_registers(arguments, 0), {}, (frame,), Held())

    def copy(self) -> "State":
        twin = State(self.registers[:], self.slots.copy(), self.frames, self.held)
        twin.forks = self.forks
        return twin

    def become(self, other: "State") -> None:
        self.registers[:], self.slots = other.registers, other.slots
        self.held, self.forks = other.held, other.forks

    def get(self, place: int) -> Slot:
        register = place - self.first_place
        return self.registers[register] if 0 <= register < REGISTERS else self.slots.get(place)

    def put(self, place: int, value: Slot) -> None:
        register = place - self.first_place
        if 0 <= register < REGISTERS and not isinstance(value, Bytes):
            self.registers[register] = value
        else:
            self.slots[place] = value

    def after_call(self, result: Value) -> None:
        self.registers[:6] = result, None, None, None, None, None

    def enter(self, frame: Frame, arguments: list[Value]) -> None:
        first = self.first_place
        for number in SAVED_REGISTERS:
            self.slots[first + number] = self.registers[number]
        self.registers = _registers(arguments, len(self.frames))
        self.frames = (*self.frames, frame)
        self.first_place += PLACES_PER_FRAME

    def leave(self, result: Value) -> None:
        end = self.first_place
        self.frames = self.frames[:-1]
        self.first_place -= PLACES_PER_FRAME
        self.slots = {place: held for place, held in self.slots.items() if place < end}
        self.registers = _registers([], len(self.frames) - 1)
        self.registers[0] = result
        for number in SAVED_REGISTERS:
            saved = self.slots.pop(end - PLACES_PER_FRAME + number, None)
            self.registers[number] = None if isinstance(saved, Bytes) else saved

    def update(
        self, kind: type, change: Callable[..., Value], *, in_narrow_spills: bool = False
    ) -> list[int]:
        """Change values of one class wherever they lie. Return the places that now differ."""
        changed, registers, slots = [], self.registers, self.slots
        for number, value in enumerate(registers):
            if type(value) is kind and (new := change(value)) is not value:
                registers[number] = new
                changed.append(self.first_place + number)
        for place, held in slots.items():
            if type(held) is kind:
                if (new := change(held)) is not held:
                    slots[place] = new
                    changed.append(place)
            elif in_narrow_spills and type(held) is Bytes and type(held.spill) is kind:  # noqa: SIM102
                if (new := change(held.spill)) is not held.spill:
                    slots[place] = held._replace(spill=new)
                    changed.append(place)
        return changed


def _registers(arguments: list[Value], depth: int) -> list[Value]:
    registers: list[Value] = [None, *arguments]
    registers += [None] * (REGISTERS - len(registers))
    registers[FRAME_POINTER] = Pointer(STACK, depth)
    return registers
