"""Maps that no kernel takes as they are. Some loaders mend them, and some do not."""

from collections.abc import Iterator

from corereloc.loader.maps import RING_BUFFERS, Map
from corereloc.model.verdict import ERROR, Finding, Remedy


def misshapen(created: Map, loader: str, page_bytes: int) -> Iterator[Finding]:
    def refused(cause: str, fix: str) -> Finding:
        message = f"map `{created.name}` {cause}, and {loader} hands it to the kernel so"
        return Finding("unsupported-map", ERROR, message, created.name, fix=fix)

    if not created.type_number:
        yield refused("has no type", f"say what the application sets: --map {created.name}.type=T")
    sizes = created.key_size, created.value_size
    if created.type == "perf_event_array" and sizes != (4, 4):
        cause = "has a key of {} bytes and a value of {}, where a perf event array has 4 and 4"
        yield refused(cause.format(*sizes), "write `key_size` and `value_size` as 4")
    if created.type not in RING_BUFFERS:
        return
    if any(sizes):
        cause = "has a key or a value, which a ring buffer must not have"
        yield refused(cause, "leave out `__type(value, ...)`")
    elif created.max_entries % page_bytes or created.max_entries.bit_count() != 1:
        cause = (
            f"has a size of {created.max_entries}, where a ring buffer has a power of two of "
            f"{page_bytes >> 10} KiB pages"
        )
        enough = max(page_bytes, 1 << (created.max_entries - 1).bit_length())
        yield refused(cause, f"give it {enough}")._replace(remedy=Remedy(max_entries=enough))
