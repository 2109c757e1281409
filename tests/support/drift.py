"""Makes, from a seed, a BPF program and target types that have drifted from the program's."""

import copy
import random
from dataclasses import dataclass, field

INTEGERS = {
    **dict.fromkeys(("signed char", "unsigned char"), 8),
    **dict.fromkeys(("short", "unsigned short"), 16),
    **dict.fromkeys(("int", "unsigned", "long", "unsigned long", "u32_t", "const_int_t"), 32),
    **dict.fromkeys(("long long", "unsigned long long"), 64),
}
OTHERS = ["void *", "char *", "_Bool", "enum e0", "enum e1", "callback_t", "float", "double"]
TYPEDEFS = {
    "u32_t": ["unsigned NAME", "unsigned NAME", "unsigned long long NAME"],
    "const_int_t": ["volatile int NAME", "int NAME", "unsigned short NAME"],
    "callback_t": ["int (*NAME)(int, char *)", "int (*NAME)(long, void *)", "void (*NAME)(int)"],
    "block_t": ["int NAME[4]", "int NAME[2]", "char *NAME", "struct { int a; } NAME"],
}


@dataclass
class Field:
    name: str
    # A type's name, or the definition of an anonymous struct or union.
    type: object
    lengths: list = field(default_factory=list)
    bits: int = 0

    def c(self):
        type = self.type if isinstance(self.type, str) else self.type.body()
        suffix = "".join(f"[{n}]" for n in self.lengths) + (f":{self.bits}" if self.bits else "")
        return f"{type} {self.name}{suffix};"


@dataclass
class Record:
    keyword: str
    name: str
    fields: list
    attribute: str = ""

    def body(self):
        fields = " ".join(f.c() for f in self.fields)
        return f"{self.keyword} {self.name} {{ {fields} }} {self.attribute}"

    def named_fields(self):
        return [g for f in self.fields for g in ([f] if f.name else f.type.named_fields())]


class Generator:
    def __init__(self, seed, ask_about_bitfields):
        self.ask_about_bitfields = ask_about_bitfields
        self.random = random.Random(seed)
        self.serial = 0
        self.records = []
        for number in range(4):
            keyword = "union" if self.chance(0.15) else "struct"
            self.records.append(Record(keyword, f"r{number}", self.fields(list(self.records), 0)))
        self.enums = [self.enumerators(f"E{number}_") for number in range(2)]

    def chance(self, probability):
        return self.random.random() < probability

    def enumerators(self, prefix):
        ranges = [(0, 100), (0, 100), (-50, 50), (1 << 40, 1 << 41), (1 << 30, (1 << 31) - 1)]
        low, high = self.random.choice(ranges)
        names = [f"{prefix}{n}" for n in self.random.sample(range(5), 4)]
        return {name: self.random.randint(low, high) for name in names}

    def new_field(self, earlier, name=None):
        self.serial += 1
        made = Field(name or f"f{self.serial}", self.random.choice(list(INTEGERS)))
        if self.chance(0.2):
            made.bits = self.random.randint(1, INTEGERS[made.type] // 2)
            return made
        if self.chance(0.3):
            made.type = self.random.choice(OTHERS)
        elif earlier and self.chance(0.35):
            record = self.random.choice(earlier)
            made.type = f"{record.keyword} {record.name}"
        if self.chance(0.25):
            made.lengths = [self.random.randint(1, 4) for _ in range(self.random.choice((1, 1, 2)))]
        return made

    def fields(self, earlier, depth):
        fields = [
            self.anonymous(self.fields(earlier, depth + 1))
            if depth < 2 and self.chance(0.12)
            else self.new_field(earlier)
            for _ in range(self.random.randint(2, 6))
        ]
        # clang refuses to relocate a bitfield that is wider than its record's alignment.
        self.serial += 1
        fields.insert(self.random.randrange(3), Field(f"f{self.serial}", "long long"))
        return fields

    def anonymous(self, fields):
        return Field("", Record(self.random.choice(("struct", "union")), "", fields))

    def access(self, record):
        """Return a path into a record, the field that it ends on, and the indexes left over."""
        chosen = self.random.choice(record.named_fields())
        used = len(chosen.lengths) if self.chance(0.85) else 0
        path = chosen.name + "".join(f"[{self.random.randrange(n)}]" for n in chosen.lengths[:used])
        inner = next((r for r in self.records if chosen.type == f"{r.keyword} {r.name}"), None)
        if inner and used == len(chosen.lengths) and self.chance(0.85):
            rest, last, left = self.access(inner)
            return f"{path}.{rest}", last, left
        return path, chosen, len(chosen.lengths) - used

    def statement(self):
        record = self.random.choice(self.records)
        name = f"{record.keyword} {record.name}"
        if self.chance(0.1):
            number = self.random.randrange(2)
            value = self.random.choice(list(self.enums[number]))
            kind = self.random.randrange(2)
            return f"out = __builtin_preserve_enum_value(*(enum e{number} *){value}, {kind});"
        if self.chance(0.15):
            name = self.random.choice([name, name, "enum e0", "enum e1", *TYPEDEFS])
            if self.chance(0.2):
                return f"out = __builtin_btf_type_id(*({name} *)0, {self.random.randrange(2)});"
            return f"out = __builtin_preserve_type_info(*({name} *)0, {self.random.randrange(3)});"
        path, last, left = self.access(record)
        if last.bits and not self.ask_about_bitfields:
            return ""
        place = f"(({name} *)in)[{self.random.choice((0, 0, 0, 1, 3))}].{path}"
        is_integer = last.type in INTEGERS and not left
        if (is_integer or last.type in ("void *", "_Bool", "enum e0")) and not left:
            if self.chance(0.4):
                return f"out = (long){place};"
            if is_integer and self.chance(0.2):
                return f"{place} = out;"
        kind = self.random.randrange(6 if is_integer and not last.lengths else 3)
        return f"out = __builtin_preserve_field_info({place}, {kind});"

    def definitions(self, enums, records, pick):
        lines = [
            f"typedef {pick(forms).replace('NAME', name)};" for name, forms in TYPEDEFS.items()
        ]
        for number, values in enumerate(enums):
            body = ", ".join(f"{name} = {value}" for name, value in values.items())
            lines.append(f"enum e{number} {{ {body} }};")
        return "\n".join([*lines, *(f"{record.body()};" for record in records)])

    def program(self):
        functions = [
            f'SEC("raw_tp/s{number % 2}") int p{number}(void *in) {{\n'
            + "\n".join(f'{self.statement()} asm volatile("" ::: "memory");' for _ in range(10))
            + "\nreturn 0; }"
            for number in range(3)
        ]
        return "\n".join(
            [
                "#pragma clang attribute push (CORE, apply_to = record)",
                self.definitions(self.enums, self.records, lambda forms: forms[0]),
                "#pragma clang attribute pop",
                "volatile long out;",
                *functions,
            ]
        )

    def drifted(self, fields, earlier, rate):
        kept = []
        for old in copy.deepcopy(fields):
            if not old.name:
                old.type.fields = self.drifted(old.type.fields, earlier, rate)
                kept += old.type.fields if self.chance(rate) else [old]
                continue
            if self.chance(rate):
                kept.append(self.new_field(earlier))
            if self.chance(rate):
                old = self.new_field(earlier, old.name)
            elif old.type in INTEGERS and not old.bits and self.chance(rate):
                old.type = self.random.choice(list(INTEGERS))
            elif old.lengths and self.chance(2 * rate):
                old.lengths = [self.random.randint(0, 5) for _ in old.lengths]
            if not self.chance(rate / 2):
                kept.append(self.anonymous([old]) if self.chance(rate) else old)
        if self.chance(2 * rate):
            self.random.shuffle(kept)
        return kept or [self.new_field(earlier)]

    def target(self):
        rate = self.random.choice((0.03, 0.1, 0.2))
        records = []
        for number, record in enumerate(self.records):
            # A flavor in the target is a second candidate, as a duplicate name in a kernel is.
            names = [record.name] + [f"{record.name}___2"] * self.chance(0.12)
            for name in ["gone"] if number == 3 and self.chance(0.1) else names:
                fields = self.drifted(record.fields, self.records[:number], rate)
                if name.endswith("___2"):
                    fields = fields[: self.random.randint(1, len(fields))]
                packed = "__attribute__((packed))" * self.chance(0.08)
                records.append(Record(record.keyword, name, fields, packed))
        enums = [
            self.enumerators(f"E{number}_") if self.chance(0.6) else values
            for number, values in enumerate(self.enums)
        ]
        names = [f"{r.keyword} {r.name}" for r in records] + ["enum e0", "enum e1", *TYPEDEFS]
        variables = (f"{name} g{number};" for number, name in enumerate(names))
        return "\n".join([self.definitions(enums, records, self.random.choice), *variables])


def pair(seed, *, ask_about_bitfields=True):
    generator = Generator(seed, ask_about_bitfields)
    return generator.program(), generator.target()
