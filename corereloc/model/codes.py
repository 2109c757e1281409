"""Every finding's stable code, with the long form that `corereloc explain` prints."""

from typing import NamedTuple

from corereloc.errors import InputError

LOADING, ATTACHING, READING, RUNNING = "loading", "attaching", "reading", "the run itself"


class Code(NamedTuple):
    topic: str
    title: str
    meaning: str
    fix: str


_GUARD = (
    "Test first with bpf_core_field_exists(), "
    "bpf_core_type_exists() or bpf_core_enum_value_exists()"
)
_ANY_WIDTH = (
    "Read it with BPF_CORE_READ_BITFIELD_PROBED(), which relocates "
    "the width, the sign and the shifts."
)
_TURN_OFF = (
    "Have the application probe for it and turn the program off with bpf_program__set_autoload(). "
    "Tell corereloc the same with --skip."
)

CODES = {
    "live-poison": Code(
        LOADING,
        "a relocation that cannot be resolved is reached",
        "libbpf replaces an instruction that it cannot relocate with a call to helper 0xbad2310. "
        "That is harmless where the verifier never goes. Here it does go, and rejects the program "
        "with `invalid func unknown#195896080`.",
        f"{_GUARD}, in the same function or a static one: a guard passed into a global function "
        "is unknown to the verifier. For a renamed member, declare a ___flavor of the struct.",
    ),
    "conditional-poison": Code(
        LOADING,
        "poison is dead only through a .rodata default",
        "The verifier treats `const volatile` variables as constants. With the values compiled "
        "into the object, the poison is never reached. With another value the load fails.",
        "Check again with --set NAME=VALUE for each value that the application uses.",
    ),
    "poisoned": Code(
        LOADING,
        "a relocation is poisoned",
        "Only `matrix --resolve-only` reports this. It does not follow the program, so it cannot "
        "say whether the poison is reached.",
        "Run without --resolve-only.",
    ),
    "relocation-error": Code(
        LOADING,
        "libbpf refuses a relocation",
        "Unlike poison, an error fails the object wherever it is: in dead code, and in a "
        "subprogram that nothing calls. The usual cause is two kernel types of one name that "
        "disagree about a member.",
        "See each candidate with `corereloc resolve -v`. An earlier access to a member that only "
        "the wanted type has rules the others out.",
    ),
    "missing-extern": Code(
        LOADING,
        "the kernel lacks a ksym, kfunc or config option",
        "libbpf resolves every extern before it loads anything, so a strong one that is missing "
        "fails the object even if only dead code uses it. A weak one reads as 0, which fails only "
        "where it is used as a pointer.",
        "Declare it __weak, and test it with bpf_ksym_exists().",
    ),
    "incompatible-extern": Code(
        LOADING,
        "an extern has another type in the kernel",
        "Kinds must agree at every level of a ksym's type or a kfunc's prototype, and a config "
        "value must fit its extern: `m` does not fit a bool.",
        "Declare the kernel's type. For a kfunc, declare each prototype as a __weak ___flavor.",
    ),
    "missing-kfunc": Code(
        LOADING,
        "a call to a weak kfunc that the kernel lacks is reached",
        "libbpf poisons each call to a weak kfunc that is absent or has another prototype.",
        "Guard the call with bpf_ksym_exists().",
    ),
    "missing-helper": Code(
        LOADING,
        "a call to a helper that is not on offer is reached",
        "The kernel is older than the helper, or does not offer it to this type of program.",
        "Guard the call with bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_name).",
    ),
    "missing-target": Code(
        LOADING,
        "the function or hook to load against is missing",
        "fentry, fexit, tp_btf, LSM and iterator programs are tied to their target as they load. "
        "A function must be in the BTF and have a symbol of its own name, which an inlined or "
        "cloned (.isra.0) one lacks.",
        "Have the application choose a target that exists, and tell corereloc with --attach.",
    ),
    "no-attach-target": Code(
        LOADING,
        "a program names no target",
        'A bare SEC("fentry"), or a struct_ops program that no map points to, loads only once the '
        "application has given it a target.",
        "Name the target with --attach PROGRAM=TARGET, or leave the program out with --skip.",
    ),
    "unknown-section": Code(
        LOADING,
        "libbpf does not know a section name",
        "The section name gives the program's type. Some names take a suffix, as in kprobe/NAME; "
        "others, such as xdp and tc, must stand alone.",
        "Use one of libbpf's section names.",
    ),
    "unsupported-program": Code(
        LOADING,
        "the kernel lacks a type of program",
        "The type, its attach type or one of its flags is newer than the kernel, or was left out "
        "of its build.",
        _TURN_OFF,
    ),
    "unsupported-map": Code(
        LOADING,
        "the kernel lacks a type of map, or refuses its flags or sizes",
        "libbpf creates every map, used or not, so one that the kernel refuses fails the object.",
        "Turn the map off with bpf_map__set_autocreate(), or move it to an object of its own.",
    ),
    "unsupported-instruction": Code(
        LOADING,
        "the program has an instruction that is newer than the kernel",
        "Most are refused even in dead code. The commonest is the fetching atomic add that clang "
        "emits for __sync_fetch_and_add() under -mcpu=v3, its default since version 20. That "
        "needs Linux 5.12.",
        "Compile with a lower -mcpu.",
    ),
    "struct-ops-mismatch": Code(
        LOADING,
        "a struct_ops map does not suit the kernel's struct",
        "Members are matched by name. One that the kernel lacks must be zero, and the others must "
        "agree in kind and size.",
        "Declare a ___flavor for each form of the struct, and create only the map that suits.",
    ),
    "modified-context": Code(
        LOADING,
        "the context is read through a moved pointer",
        "The verifier wants a context field's offset in the load itself. The compiler leaves it "
        "in an addition when it merges the reads of two relocated fields, or for a variable index.",
        "Read each field into a variable before the branch. preserve_static_offset also works, but "
        "it removes the relocations, so use it only on a context with a stable layout, such as "
        "struct __sk_buff.",
    ),
    "missing-context-field": Code(
        LOADING,
        "a context field is newer than the kernel",
        "Contexts such as struct __sk_buff are read with no relocation, because their layout is "
        "stable. They do grow, and the verifier refuses an access past the end that it knows.",
        "Declare a ___flavor with the field, and guard the access with bpf_core_field_exists().",
    ),
    "wrong-architecture": Code(
        LOADING,
        "the object is built for another architecture",
        "Its byte order or its struct pt_regs is another architecture's. Relocated register reads "
        "are poisoned, and unrelocated ones read the wrong register.",
        "Build an object for each architecture, with its own -D__TARGET_ARCH_* and vmlinux.h.",
    ),
    "needs-kernel-btf": Code(
        LOADING,
        "the kernel has no BTF of its own",
        "An external BTF file, such as BTFHub's, serves CO-RE only. Tracing programs, typed ksyms "
        "and kfuncs need BTF in the kernel itself.",
        "Use kprobes and raw tracepoints on such kernels.",
    ),
    "needs-gpl": Code(
        LOADING,
        "the object's license is not compatible with the GPL",
        "Kfuncs, LSM and struct_ops programs, and helpers such as bpf_probe_read_kernel are only "
        "for programs that declare a license compatible with the GPL.",
        'If it is true of the program, add `char LICENSE[] SEC("license") = "GPL";`.',
    ),
    "invalid-object": Code(
        LOADING,
        "libbpf or any kernel would refuse the object",
        "It breaks a rule that holds on every kernel, such as a map in the old `maps` section, an "
        "undefined symbol or a jump out of its function. Other loaders have other rules.",
        "The message names the rule.",
    ),
    "old-records": Code(
        LOADING,
        "the CO-RE records are in LLVM 9's format",
        "Today's libbpf cannot parse them. It refuses the object if it has BTF-defined maps, and "
        "otherwise loads it with no relocation applied.",
        "Build with a newer clang.",
    ),
    "module-type": Code(
        LOADING,
        "a type is defined only in a module",
        "libbpf finds it only while the module is loaded, with CAP_SYS_ADMIN, and with no custom "
        "BTF path. Otherwise an access is poisoned, and a test for the type quietly says no.",
        "Load the module first, or guard the access with bpf_core_type_exists().",
    ),
    "map-size": Code(
        LOADING,
        "a map's size is left to the application",
        "The map cannot be created as it is defined. corereloc assumes that the application sizes "
        "it, and uses the smallest size that works.",
        "Nothing, if the application does set it.",
    ),
    "undecided": Code(
        LOADING,
        "the verdict is unknown",
        "The files do not hold what the answer depends on, or the program has too many paths to "
        "follow. The message says which.",
        "Supply the kernel's config and symbols, or ask the kernel with `corereloc verify`.",
    ),
    "rejected": Code(
        LOADING,
        "a real verifier rejected the program",
        "The message holds the verifier's own words, and the end of its log follows.",
        "See the whole log with `corereloc verify --log`.",
    ),
    "map-rejected": Code(
        LOADING,
        "a real kernel refused to create a map",
        "The kernel gives no reason beyond an error number. EINVAL most often means a type or "
        "flag that it does not know.",
        "Compare the map's definition with what that kernel supports.",
    ),
    "cannot-attach": Code(
        ATTACHING,
        "the program loads, but its target is missing",
        "A kprobe or tracepoint program loads whatever its target. Attaching it fails if the "
        "function is gone, inlined, or only there as a clone such as name.isra.0.",
        "Hook a function that exists, or have the application choose, "
        "and tell corereloc with --attach.",
    ),
    "attach-unconfirmed": Code(
        ATTACHING,
        "only symbols can confirm a function to hook",
        "BTF can list a function that was inlined or cloned, and so cannot be hooked.",
        "Give the kernel's image or package, or add --symbols FILE.",
    ),
    "changed-size": Code(
        READING,
        "a field has another size",
        "BPF_CORE_READ() relocates the offset, but copies as many bytes as the object's own type "
        "has. A field that shrank brings its neighbour along, and one that grew is cut short.",
        _ANY_WIDTH,
    ),
    "changed-bitfield": Code(
        READING,
        "a bitfield changed",
        "A plain read relocates only the byte offset. The shift and the mask, or their absence, "
        "are compiled in, and libbpf may pick other bytes than clang did even if nothing changed.",
        _ANY_WIDTH,
    ),
    "changed-sign": Code(
        READING,
        "a value has another signedness",
        "Extensions and comparisons are compiled for the object's own type. libbpf also extends "
        "an enumerator of 2**31 or more as if it were negative.",
        _ANY_WIDTH,
    ),
    "changed-pointee": Code(
        READING,
        "a pointer leads to another type",
        "To libbpf any two pointers match. The next access is relocated against the struct that "
        "the object expects, and applied to the one that is really there.",
        "Declare a ___flavor with the kernel's type, and choose with bpf_core_type_matches().",
    ),
    "changed-stride": Code(
        READING,
        "an array's elements have another size",
        "Only constant indexes are relocated, and in a plain a[i][j] only the first. For the "
        "others the element size is compiled in.",
        "Compute the address with bpf_core_type_size() or bpf_core_field_size().",
    ),
    "changed-length": Code(
        READING,
        "an array has another length",
        "Copy lengths and loop bounds are compiled in.",
        "Take the length from bpf_core_field_size().",
    ),
    "changed-layout": Code(
        READING,
        "a struct is copied whole, and its layout differs",
        "To libbpf any two structs match. The copy holds the kernel's layout, and is read, here "
        "or in user space, by the object's.",
        "Read each member with BPF_CORE_READ().",
    ),
    "relocated-copy": Code(
        READING,
        "a kernel offset is applied to the program's own memory",
        "Accesses to a struct marked preserve_access_index are relocated wherever it lies, on "
        "the stack and in a map value too.",
        "Declare the program's own copy as a plain struct.",
    ),
    "compiled-enum": Code(
        READING,
        "an enumerator is compiled in, and the kernel numbers it differently",
        "An enumerator is an ordinary constant unless it goes through bpf_core_enum_value().",
        "Use bpf_core_enum_value(enum name, ENUMERATOR).",
    ),
    "compiled-offset": Code(
        READING,
        "a kernel struct is read with no relocation",
        "The offset is that of the one kernel build whose headers were used.",
        "Include vmlinux.h, or mark the struct preserve_access_index, and use BPF_CORE_READ().",
    ),
    "tracepoint-layout": Code(
        READING,
        "a tracepoint's record has another layout",
        "The verifier checks nothing about the record. Real-time kernels have a longer header, "
        "and syscall events pass struct syscall_trace_enter, not trace_event_raw_sys_enter.",
        "Read the context through the event's own struct, with CO-RE.",
    ),
    "moved-argument": Code(
        READING,
        "a hook's argument is not what the program takes it for",
        "Arguments go by position, and nothing relocates them. The verifier catches only some "
        "misuses, and none in a kprobe or a probe read.",
        "Choose between the prototypes by a CO-RE check, or by LINUX_KERNEL_VERSION.",
    ),
    "silent-zero": Code(
        READING,
        "the size or id of a missing type becomes 0",
        "libbpf does not poison these, so the program loads and goes on with 0.",
        "Guard the use with bpf_core_type_exists().",
    ),
    "no-records": Code(
        READING,
        "the object has no CO-RE records",
        "Nothing in it adapts to a kernel. That is fine only if it reads no kernel struct.",
        "Run `corereloc check`, which looks for offsets that are compiled in.",
    ),
    "minimized-btf": Code(
        RUNNING,
        "the BTF is minimized",
        "It holds only what some objects use, so a type that is absent from it may well be in "
        "the kernel. Verdicts that rest on absence are unknown.",
        "Check against the kernel's full BTF.",
    ),
    "mispredicted": Code(
        RUNNING,
        "the real kernel disagrees with `check`",
        "`check` is no verifier, and a kernel can refuse for reasons that it does not model. The "
        "verdict shown is the kernel's.",
        "Trust the kernel. If `check` said `fails` and the program loads, please report it.",
    ),
    "unreadable-kernel": Code(
        RUNNING,
        "a kernel's file cannot be read",
        "Its cells are unknown, the run goes on, and the exit status is 2.",
        "The message names the file and the cause.",
    ),
    "cannot-ask": Code(
        RUNNING,
        "the kernel could not be asked",
        "The machine refused by policy, or the guest hung, panicked or was interrupted. This is "
        "no verdict on the program, and the exit status is 3.",
        "On a host, try a guest with --vm. For a slow guest, raise --timeout.",
    ),
}


def require_code(name: str) -> str:
    if name not in CODES:
        raise InputError(name, "is no finding's code", "`corereloc explain` lists them")
    return name
