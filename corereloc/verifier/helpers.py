"""Calls to helpers: what each demands by its prototype, and what is known of its result."""

from collections.abc import Callable
from functools import partial

from corereloc.capabilities import results
from corereloc.capabilities.helper_names import NAMES
from corereloc.capabilities.helpers import Prototype, ValueType
from corereloc.capabilities.rows import pointers as pointer_rows
from corereloc.capabilities.rows import verifier as rows
from corereloc.capabilities.rows.results import HOOK_RESULT_BOUNDED, HOOK_RESULT_CHECKED
from corereloc.loader.externs import Extern
from corereloc.obj import insn
from corereloc.obj.object import BpfObject, Function, per_object
from corereloc.obj.references import reachable
from corereloc.verifier import demands, facts, packets, questions, values
from corereloc.verifier.arguments import FILLS, FILLS_OR_READS, READS, WRITES, Arguments
from corereloc.verifier.entries import ALONE, ANY_RESULT, CALLBACK, MAY_RETURN, Entry
from corereloc.verifier.numbers import bounds, operations
from corereloc.verifier.observer import Observer
from corereloc.verifier.pointers import MOST_OFFSET
from corereloc.verifier.provenance import Provenance, is_relocated_size
from corereloc.verifier.stack import Stack, forget_everything
from corereloc.verifier.state import ARGUMENTS, slot_at
from corereloc.verifier.values import (
    CURRENT_TASK,
    NULLABLE,
    UNKNOWN,
    UNTRACKED,
    VAGUE,
    Address,
    MapShape,
    Mixed,
    Pointer,
    Scalar,
    Untracked,
    Value,
    bounds_of,
    why,
)

_READS = {"probe_read", "probe_read_user", "probe_read_kernel", "copy_from_user"}
_STRING_READS = {"probe_read_str", "probe_read_user_str", "probe_read_kernel_str"}
# Nine calls in ten are to these, and they have no other effect.
_ONLY_READ_MEMORY = _READS | _STRING_READS
_RETURN_A_LENGTH = {
    **dict.fromkeys((*_STRING_READS, "get_stack"), rows.STRING_LENGTH_BOUNDED),
    "get_task_stack": rows.TASK_STACK_LENGTH_BOUNDED,
}
_ACQUIRE = {"ringbuf_reserve", "sk_lookup_tcp", "sk_lookup_udp", "skc_lookup_tcp"}
_RELEASE = {"ringbuf_submit", "ringbuf_discard", "sk_release"}
_MOVE_THE_PACKET = {
    *("clone_redirect", "l3_csum_replace", "l4_csum_replace", "store_hdr_opt", "lwt_push_encap"),
    *("lwt_seg6_action", "lwt_seg6_adjust_srh", "lwt_seg6_store_bytes"),
    *("msg_pop_data", "msg_pull_data", "msg_push_data"),
    *("skb_adjust_room", "skb_change_head", "skb_change_proto", "skb_change_tail"),
    *("skb_pull_data", "skb_store_bytes", "skb_vlan_pop", "skb_vlan_push"),
    *("xdp_adjust_head", "xdp_adjust_meta", "xdp_adjust_tail"),
}
_SOCKET_MAPS = ("sockmap", "sockhash")
_SOCKETS = ("ptr_to_socket", "ptr_to_sock_common", "ptr_to_tcp_sock")
_POINTER_KINDS = {
    **dict.fromkeys(_SOCKETS, (values.SOCKET,)),
    **dict.fromkeys(("ptr_to_spin_lock", "ptr_to_timer", "ptr_to_const_str"), (values.MAP_VALUE,)),
    "ptr_to_btf_id_sock_common": (values.SOCKET, values.OBJECT),
    "ptr_to_ringbuf_mem": (values.MEMORY,),
    "ptr_to_stack": (values.STACK,),
}
_DYNPTR_BYTES = 16
_INNER_MAP = 1 << 12
# No kernel can be built for more.
_MOST_CPUS = 8192

# Makes its demands of the argument in a register.
_Check = Callable[[Arguments, int], object]


@per_object
def _packet_movers(obj: BpfObject) -> set[Function]:
    names = {*_MOVE_THE_PACKET, "tail_call"}
    calls = {insn.make(insn.CALL, imm=number) for number, name in NAMES.items() if name in names}
    return {f for f in obj.functions if not calls.isdisjoint(obj.code[f.start : f.end])}


def moves_the_packet(obj: BpfObject, function: Function) -> bool:
    """Tell whether a function, or one that it calls, has a call that may."""
    movers = _packet_movers(obj)
    return bool(movers) and not movers.isdisjoint(reachable(obj, [function]))


def _is_sized_by_next(type: ValueType) -> bool:
    return type.base == "ptr_to_mem" and "fixed_size" not in type.flags


def _use_of(type: ValueType) -> str:
    if "uninit" in type.flags:
        return FILLS if "write" in type.flags else FILLS_OR_READS
    return WRITES if "write" in type.flags else READS


class Helper:
    """One helper, as one program meets it. What its prototype asks is worked out once."""

    def __init__(
        self, observer: Observer, provenance: Provenance, stack: Stack, number: int
    ) -> None:
        self._observer = observer
        self._provenance = provenance
        self._stack = stack
        self._hazard = facts.Hazard(facts.HELPER, number)
        self._name = NAMES.get(number, "")
        self.full_name = f"bpf_{NAMES.get(number)}"
        self._prototype: Prototype | None = observer.ask(
            questions.HelperPrototype(observer.program.kind, number)
        )
        arguments = self._prototype.arguments if self._prototype else ()
        self._checks = [
            (register, self._check_for(type, arguments[register:]))
            for register, type in enumerate(arguments, 1)
            if register == 1 or not _is_sized_by_next(arguments[register - 2])
        ]
        # The rest is of the call in hand.
        self._given: Arguments
        self._map: MapShape | None = None
        self._key: int | None = None
        # The most that its last size can be.
        self._size: int | None = None

    def call(self, given: Arguments) -> Entry | None:
        observer, prototype, state, site = self._observer, self._prototype, given.state, given.site
        self._given, self._map, self._key, self._size = given, None, None, None
        # A kfunc's callback, such as a workqueue's, may sleep even where its program may not.
        is_deferred = state.frames[0].results == ANY_RESULT
        if not (is_deferred and prototype and "might_sleep" in prototype.traits):
            observer.meet(self._hazard, site)
        if prototype is None:
            if any(values.may_be_stack(given[register]) for register in ARGUMENTS):
                forget_everything(observer, state)
            state.after_call(UNTRACKED)
            return None
        if state.held.lock is not False and self._name not in ("spin_unlock", "kptr_xchg"):
            observer.reject(demands.NO_LOCK, site, f"`{given.callee}`")
        given.may_be_packet = "packet" in prototype.traits
        for register, check in self._checks:
            check(given, register)
        self._note_read()
        if self._name in _ONLY_READ_MEMORY:
            state.after_call(self._integer())
            return None
        entry, result = self._callback(), self._result(prototype.result)
        state.after_call(self._with_effects(result))
        is_in_subprogram = self._name == "tail_call" and len(state.frames) > 1
        if is_in_subprogram and observer.has(pointer_rows.TAIL_CALLS_RETURN):
            return Entry(MAY_RETURN)
        return entry

    def _check_for(self, type: ValueType, later: tuple[ValueType, ...]) -> _Check:
        base, may_be_null, use = type.base, "maybe_null" in type.flags, _use_of(type)
        if base == "anything":
            return Arguments.anything if self._observer.is_privileged else self._no_pointer
        if _is_sized_by_next(type):
            may_be_empty = later[0].base == "const_size_or_zero"

            def sized_memory(given: Arguments, register: int) -> None:
                self._size = given.sized_memory(register, use, may_be_empty, may_be_null)

            return sized_memory
        if base == "ptr_to_mem":
            size = int(type.detail)
            return partial(Arguments.memory, size=size, use=use, may_be_null=may_be_null)
        if base in ("ptr_to_map_key", "ptr_to_map_value"):
            return lambda _given, register: self._map_part(register, type)
        if base == "ptr_to_ctx" and not self._takes_a_hooks_socket():
            return partial(Arguments.context, may_be_null=may_be_null)
        if base == "ptr_to_btf_id" and self._name != "kptr_xchg":
            return lambda _given, register: self._object(register, may_be_null)
        if kinds := _POINTER_KINDS.get(base):
            return partial(Arguments.pointer, kinds=kinds, may_be_null=may_be_null)
        others: dict[str, _Check] = {
            "scalar": Arguments.any_number,
            "const_map_ptr": self._map_itself,
            "const_alloc_size_or_zero": self._size_to_allocate,
            "ptr_to_dynptr": self._dynptr,
        }
        return others.get(base, Arguments.anything)

    def _dynptr(self, given: Arguments, register: int) -> None:
        value = given[register]
        if isinstance(value, Pointer) and value.kind == values.MEMORY:
            given.refuse(demands.ARGUMENT_TYPE, register)
        given.opaque(register, _DYNPTR_BYTES)

    def _no_pointer(self, given: Arguments, register: int) -> None:
        given.anything(register)
        if isinstance(given[register], (Pointer, Mixed)):
            self._observer.demand_privilege(given.site, "giving a helper a pointer as a number")

    def _map_itself(self, given: Arguments, register: int) -> None:
        found = given.pointer(register, (values.MAP,))
        self._map = found.target if found else None

    def _size_to_allocate(self, given: Arguments, register: int) -> None:
        self._size = given.constant(register)

    def _takes_a_hooks_socket(self) -> bool:
        """Some LSM hooks may pass a socket where the table's prototype has the context."""
        hook = self._observer.program.hook
        return bool(hook and hook.program_type == "lsm") and self._name.endswith("sockopt")

    def _object(self, register: int, may_be_null: bool) -> None:
        value = self._given[register]
        if isinstance(value, Pointer) and value.flags & NULLABLE and may_be_null:
            may_be_null = bool(value.flags & values.JOINED_WITH_NULL) or self._observer.has(
                pointer_rows.NULLABLE_OBJECT_ARGUMENTS
            )
        found = self._given.pointer(register, (values.OBJECT,), may_be_null=may_be_null)
        if found and found.flags & values.UNTRUSTED:
            self._given.refuse(demands.ARGUMENT_TYPE, register)

    def _plain_memory(self, register: int, size: int, use: str, may_be_null: bool) -> None:
        value = self._given[register]
        is_other = isinstance(value, Pointer) and value.kind in (values.MEMORY, values.BUFFER)
        if is_other and not self._observer.has(pointer_rows.ANY_MEMORY_AS_KEY):
            self._given.refuse(demands.ARGUMENT_TYPE, register)
        self._given.memory(register, size, use, may_be_null=may_be_null)

    def _map_part(self, register: int, type: ValueType) -> None:
        given, shape = self._given, self._map
        is_key = type.base == "ptr_to_map_key"
        if shape is None:
            if values.may_be_stack(given[register]):
                forget_everything(self._observer, given.state)
        elif is_key or shape.type not in _SOCKET_MAPS:
            size, use = shape.key_size if is_key else shape.value_size, _use_of(type)
            if shape.type == "bloom_filter":
                use = READS
            if is_key and self._name == "map_lookup_elem" and self._may_never_miss(shape):
                self._key = self._stack.constant_at(given.state, given[register], size)
            self._plain_memory(register, size, use, "maybe_null" in type.flags)

    def _may_never_miss(self, shape: MapShape) -> bool:
        has = self._observer.has
        if shape.type not in ("array", "percpu_array") or not has(rows.ARRAY_LOOKUPS_SUCCEED):
            return False
        return not (shape.flags & _INNER_MAP and has(rows.INNER_ARRAYS_NULLABLE))

    def _note_read(self) -> None:
        name, state, site = self._name, self._given.state, self._given.site
        target, size, source = state.registers[1:4]
        length = int(size) if isinstance(size, int) and not is_relocated_size(size) else None
        if name in _STRING_READS:
            self._provenance.read(source, 0, length, site, is_string=True)
        elif name in _READS and (address := self._provenance.read(source, 0, length, site)):
            self._stack.remember_address(state, target, address)
        elif name.endswith("_cpu_ptr") and target == 0 and isinstance(why(target), Extern):
            self._observer.warn(site, facts.NULL_SYMBOL, why(target))

    def _result(self, type: ValueType) -> Value:
        name, base, observer = self._name, type.base, self._observer
        flags = NULLABLE if "maybe_null" in type.flags else 0
        address = Address(CURRENT_TASK) if name.startswith("get_current_task") else None
        if base == "integer":
            return self._integer() if address is None else UNKNOWN._replace(address=address)
        if base == "void":
            return None
        if base == "ptr_to_map_value":
            return self._looked_up(flags)
        if base in _SOCKETS:
            return Pointer(values.SOCKET, base.removeprefix("ptr_to_"), flags=flags)
        if base == "ptr_to_btf_id" and type.detail and name != "kptr_xchg":
            flags |= values.TRUSTED if "trusted" in type.flags else 0
            return Pointer(values.OBJECT, type.detail, flags=flags, address=address)
        if base in ("ptr_to_mem", "ptr_to_ringbuf_mem"):
            return Pointer(
                values.MEMORY, MOST_OFFSET if self._size is None else self._size, flags=flags
            )
        if name.endswith("_cpu_ptr") and not flags and observer.has(rows.MEMORY_NOT_NULL):
            return VAGUE
        return UNTRACKED

    def _integer(self) -> Value:
        observer, name = self._observer, self._name
        if name in _RETURN_A_LENGTH and observer.has(_RETURN_A_LENGTH[name]):
            if self._size is None:
                return UNKNOWN._replace(is_vague=True)
            return Scalar(
                observer.calculate(operations.length_or_error, -results.MOST_ERRNO, self._size)
            )
        if name == "get_smp_processor_id" and observer.has(rows.CPU_NUMBER_BOUNDED):
            return Scalar(bounds.between(0, _MOST_CPUS - 1), why=values.CPU_COUNT, is_vague=True)
        if name == "get_retval" and observer.has(HOOK_RESULT_BOUNDED):
            hook = observer.program.hook
            if hook is None or hook.program_type == "lsm":
                return UNKNOWN._replace(is_vague=True)
            if hook.attach_type != "cgroup_getsockopt":
                return Scalar(bounds.between(-results.MOST_ERRNO, 0))
        return UNKNOWN

    def _looked_up(self, flags: int) -> Value:
        shape = self._map
        if shape is None or (shape.type.endswith("_of_maps") and shape.inner is None):
            return UNTRACKED
        if shape.inner:
            return Pointer(values.MAP, shape.inner, flags=flags)
        if shape.type in (*_SOCKET_MAPS, "xskmap", "reuseport_sockarray"):
            return Pointer(values.SOCKET, "socket", flags=flags)
        if self._key is not None and self._key < shape.max_entries:
            flags = 0
        return Pointer(values.MAP_VALUE, shape, flags=flags)

    def _with_effects(self, result: Value) -> Value:
        name, state, observer = self._name, self._given.state, self._observer
        first, held = state.registers[1], state.held
        if name in _MOVE_THE_PACKET:
            packets.invalidate(state)
        elif name in ("spin_lock", "spin_unlock"):
            if name == "spin_unlock" and not held.lock:
                observer.reject(demands.NO_LOCK, self._given.site, "`bpf_spin_unlock`")
            state.held = held._replace(lock=name == "spin_lock")
        elif name in _RELEASE:
            self._release(first)
        elif name.startswith("ringbuf_") and name.endswith("_dynptr"):
            self._account_for_dynptr()
        elif name == "set_retval" and observer.has(HOOK_RESULT_CHECKED):
            self._demand_error_number()
        elif name == "tail_call":
            if held.references:
                observer.reject(demands.RELEASED, self._given.site)
            if observer.has(pointer_rows.TAIL_CALLS_MOVE_THE_PACKET) and not observer.has(
                pointer_rows.LAST_TAIL_CALL_KEEPS_THE_PACKET
            ):
                packets.invalidate(state)
        if not isinstance(result, Pointer):
            return result
        reference, flags = 0, result.flags
        is_socket_lookup = (
            name == "map_lookup_elem" and self._map and self._map.type in _SOCKET_MAPS
        )
        if name in _ACQUIRE or is_socket_lookup:
            reference = self._observer.new_reference(self._given.site)
            while reference in held.references:
                reference += 1 << 32
            state.held = held._replace(references=held.references | {reference})
        elif isinstance(first, Pointer) and (
            name.startswith("skc_to_") or name in ("tcp_sock", "sk_fullsock")
        ):
            reference, flags = first.reference, flags | values.BORROWED
        id = next(observer.ids) if flags & NULLABLE else 0
        return result._replace(flags=flags, id=id, reference=reference)

    def _demand_error_number(self) -> None:
        """What an LSM hook may be given goes by the hook, and getsockopt may be given anything."""
        hook, number = self._observer.program.hook, self._given.number(1)
        if hook is None or number is None or hook.attach_type == "cgroup_getsockopt":
            return
        self._observer.relies_on(self._given.state, 1)
        *_, least, most, _ = bounds_of(number).narrow
        is_boolean = hook.program_type == "lsm" and least >= 0 and most == 1
        if least < -results.MOST_ERRNO or most > 0:
            self._given.refuse(
                demands.ARGUMENT_VALUE,
                1,
                possible=(least, most),
                allowed=(-results.MOST_ERRNO, 0),
                is_doubtful=is_boolean or getattr(number, "is_vague", False),
            )

    def _account_for_dynptr(self) -> None:
        """A dynptr's reference goes by its place. A release of a clone ends them all."""
        state, is_new = self._given.state, self._name == "ringbuf_reserve_dynptr"
        dynptr, references = state.registers[4 if is_new else 1], state.held.references
        is_placed = isinstance(dynptr, Pointer) and dynptr.kind == values.STACK
        own = (
            {-slot_at(dynptr.target, dynptr.offset)}
            if isinstance(dynptr, Pointer) and is_placed
            else set()
        )
        if is_new:
            references |= own
        else:
            references -= own & references or {
                reference for reference in references if reference < 0
            }
        state.held = state.held._replace(references=references)

    def _release(self, released: Value) -> None:
        state = self._given.state
        if isinstance(released, Untracked):
            state.held = state.held._replace(references=frozenset())
        elif not isinstance(released, Pointer) or not released.reference:
            self._given.refuse(demands.ARGUMENT_TYPE, 1)
        else:
            is_moved = released.offset or released.variable
            if is_moved and self._observer.has(pointer_rows.RECORDS_RELEASED_WHOLE):
                self._given.refuse(demands.ARGUMENT_TYPE, 1)
            state.held = state.held._replace(
                references=state.held.references - {released.reference}
            )
            state.update(
                Pointer, lambda held: UNKNOWN if held.reference == released.reference else held
            )

    def _callback(self) -> Entry | None:
        given, name = self._given, self._name
        first, second, third, fourth = given.state.registers[1:5]
        callback = third if name == "find_vma" else second
        if not isinstance(callback, Pointer) or callback.kind != values.FUNCTION:
            return None
        function, shape = callback.target, self._map
        if (
            name == "timer_set_callback"
            and isinstance(first, Pointer)
            and first.kind == values.MAP_VALUE
        ):
            shape = first.target
        parts = (values.MAP, values.MAP_KEY, values.MAP_VALUE)
        element = tuple(Pointer(kind, shape) if shape else UNTRACKED for kind in parts)
        if name == "timer_set_callback":
            return Entry(ALONE, function, element, (0, 0))
        if name == "loop":
            self._observer.relies_on(given.state, 1)
            most = bounds_of(first).wide.high if isinstance(first, (int, Scalar)) else None
            return Entry(CALLBACK, function, (UNKNOWN, third), (0, 1), most)
        arguments = {
            "for_each_map_elem": (*element, third),
            "find_vma": (first, Pointer(values.OBJECT, "vm_area_struct"), fourth),
            "user_ringbuf_drain": (VAGUE, third),
        }.get(name)
        return Entry(CALLBACK, function, arguments, (0, 1)) if arguments else None
