"""Gives their own letters to the functions on which a kernel refuses a kprobe."""

from typing import TYPE_CHECKING

from corereloc.kernel.symbols import BARRED, UNHOOKABLE, UNTRACEABLE

if TYPE_CHECKING:
    from corereloc.kernel.linked import LinkedImage

_FUNCTION_LETTERS = b"tTwW"
_DOT = ord(".")
# Padding before a function, where the compiler is told to leave some.
_PADDING = (b"__pfx_", b"__cfi_")
# The landing pad that may come first in a function, then the room that is left for ftrace.
_ENTRIES = {
    "x86": (b"\xf3\x0f\x1e\xfa", (b"\xe8", b"\x0f\x1f\x44\0\0")),
    "arm64": (b"\x5f\x24\x03\xd5", (b"\x1f\x20\x03\xd5" * 2,)),
}
_BARRED_AREAS = ("kprobes", "noinstr", "entry", "irqentry", "hyp", "hyp_idmap")


def _is_function(symbol: bytes) -> bool:
    return symbol[0] in _FUNCTION_LETTERS and not symbol.startswith(_PADDING, 1)


def marked(symbols: list[bytes], untraceable: set[int], barred: set[int]) -> list[bytes]:
    """Each symbol is a type letter and a name. The sets hold positions among them.

    The kernel judges a clone such as `name.isra.0` by `name` too, where that exists.
    """
    clones = {
        at: symbol[1:].partition(b".")[0] for at, symbol in enumerate(symbols) if _DOT in symbol
    }
    spellings = {bytes([letter]) + name for name in clones.values() for letter in _FUNCTION_LETTERS}
    places = {
        symbol[1:]: at
        for at, symbol in enumerate(symbols)
        if symbol in spellings and _is_function(symbol)
    }
    result = symbols[:]
    for at in clones.keys() | barred | untraceable:
        if _is_function(symbol := symbols[at]):
            original = places.get(clones[at], at) if at in clones else at
            is_untraceable = at in untraceable and original in untraceable
            if at in barred or original in barred:
                result[at] = (UNHOOKABLE if is_untraceable else BARRED).encode() + symbol[1:]
            elif is_untraceable:
                result[at] = UNTRACEABLE.encode() + symbol[1:]
    return result


def marked_from_image(image: "LinkedImage") -> list[bytes]:
    pad, sites = _ENTRIES[image.architecture]
    areas = [image.bounds(f"__{area}_text_start", f"__{area}_text_end") for area in _BARRED_AREAS]
    # What only runs at boot is freed afterwards.
    text, code = image.bounds("_stext", "_etext"), image.bounds("_stext", "_einittext")
    # Every architecture's list of NOKPROBE_SYMBOL functions has this one.
    listed = set(image.table_with(image.address_of("notify_die"), code.__contains__))
    functions, untraceable, barred = 0, set(), set()
    entries = (*sites, *(pad + site for site in sites))
    for at, (symbol, address) in enumerate(zip(image.symbols, image.addresses, strict=True)):
        if _is_function(symbol):
            functions += 1
            is_gone = bool(text) and address not in text
            if is_gone or not image.read(address, 12).startswith(entries):
                untraceable.add(at)
            if is_gone or address in listed:
                barred.add(at)
    for area in areas:
        barred.update(image.numbers_within(area))
    # A kernel that is built without ftrace leaves no such room, and lets kprobes go anywhere.
    if len(untraceable) > functions // 2:
        untraceable = set()
    return marked(image.symbols, untraceable, barred)


def marked_by_name(symbols: list[bytes], untraceable: list[str], barred: list[str]) -> list[bytes]:
    """The names come from the kernel as it ran. Functions that are marked already stay so."""

    def positions(names: list[str]) -> set[int]:
        wanted = {name.encode() for name in names}
        return {at for at, symbol in enumerate(symbols) if symbol[1:] in wanted}

    return marked(symbols, positions(untraceable), positions(barred))
