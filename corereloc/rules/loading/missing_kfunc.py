"""Calls to kfuncs that the verifier reaches."""

from collections.abc import Iterator

from corereloc.btf.types import Type
from corereloc.capabilities import kfuncs
from corereloc.capabilities.rows.functions import KFUNCS
from corereloc.loader import poison
from corereloc.loader.externs import Extern, doubt
from corereloc.loader.loaded import LoadedProgram
from corereloc.loader.sections import Hook
from corereloc.model.verdict import Finding
from corereloc.rules import support
from corereloc.rules.rule import Rule
from corereloc.verifier import facts

RULE = Rule(
    "missing-kfunc",
    title="a call to a kfunc that is not on offer is reached",
    meaning="libbpf poisons each call to a weak kfunc that is absent or has another prototype. "
    "A kernel also offers each kfunc only to some types of program.",
    fix="Guard the call with bpf_ksym_exists().",
)


@RULE.on_hazard(facts.KFUNC)
def _called(program: LoadedProgram, extern: Extern, site: int) -> Iterator[Finding]:
    binding = program.bindings[extern.name]
    if binding.finding:
        return
    if binding.is_present is None:
        yield doubt(extern.name, f"`{extern.name}` is called, and this BTF is not a whole kernel's")
    elif binding.target is None:
        yield poison.reached_kfunc(program.owner, extern, site)
    elif program.hook and program.capabilities.has(KFUNCS):
        yield from _not_offered(program, program.hook, binding.target)


def _not_offered(program: LoadedProgram, hook: Hook, function: Type) -> Iterator[Finding]:
    capabilities, name = program.capabilities, function.name
    offer = kfuncs.offer(program.kind, name, capabilities.level)
    if capabilities.is_kfunc(function) is False:
        message = f"`{name}` is called, and the kernel's BTF does not mark it as a kfunc"
        yield doubt(name, message, "ask with `corereloc verify`")
    elif offer.is_allowed is False:
        yield RULE.error(
            f"a call to `{name}` is reached, and `{hook.family}` programs may not call it",
            f"{name} in {hook.family}",
            notes=(f"Linux {offer.allowed_by} lets them",) if offer.allowed_by else (),
            fix="use a type of program that may; bpf_ksym_exists() does not tell",
        )
    elif offer.is_allowed is None:
        message = f"no file tells if this kernel lets `{hook.family}` programs call `{name}`"
        yield from support.untold(capabilities, f"{name} in {hook.family}", message)
