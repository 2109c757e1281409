"""What the commands share: options into inputs, and results onto standard output."""

import argparse
import contextlib
import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from corereloc import guard, settings
from corereloc.api.inputs import open_kernel
from corereloc.errors import InputError
from corereloc.kernel.target import Extras, Kernel
from corereloc.model.setup import Setup
from corereloc.writing import STANDARD_OUTPUT

if TYPE_CHECKING:
    from corereloc.report.page import Page

_FORCING_COLOUR = frozenset(("FORCE_COLOR", "TTY_COMPATIBLE"))


def project_settings(options: argparse.Namespace) -> settings.Settings:
    """Return `corereloc.toml` with the command line on top of it."""
    stored = settings.load(options.config or settings.find("."))
    if options.lock:
        if not os.path.exists(options.lock) and getattr(options, "action", None) != "fetch":
            remedy = "write it with `corereloc kernels fetch --lock FILE`"
            raise InputError(options.lock, "does not exist", remedy)
        stored = stored.with_lock(options.lock)
    typed = Setup(
        getattr(options, "program", ()),
        getattr(options, "skip", ()),
        dict(getattr(options, "set", ())),
        dict(getattr(options, "attach", ())),
        getattr(options, "ignore", ()),
        budget=getattr(options, "budget", None),
        caps=getattr(options, "caps", None),
        lockdown=getattr(options, "lockdown", None),
        skip_maps=getattr(options, "skip_map", ()),
        maps=settings.map_fields(getattr(options, "map", ())),
        sections=dict(getattr(options, "section", ())),
        one_of=getattr(options, "one_of", ()),
        loader=getattr(options, "loader", None),
    )
    setup = stored.setup.under(typed)
    return stored._replace(setup=setup, catalogues=(*stored.catalogues, *options.catalogue))


def extras_from(options: argparse.Namespace) -> Extras:
    return Extras(options.kconfig, options.symbols, tuple(options.module), options.external_btf)


def kernel_from(
    options: argparse.Namespace, name: str | None, project: settings.Settings
) -> Kernel:
    return open_kernel(name, **extras_from(options)._asdict(), catalogues=project.catalogues)


@contextlib.contextmanager
def standard_output() -> Iterator[None]:
    guard.require_spared(STANDARD_OUTPUT)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError("standard output", f"cannot write it: {error.strerror}") from None


def emit(text: str | Iterable[str]) -> None:
    with standard_output():
        sys.stdout.writelines([text] if isinstance(text, str) else text)


def emit_json(document: dict[str, Any]) -> None:
    from corereloc.report import json

    emit(json.render(document))


@contextlib.contextmanager
def terminal_page() -> Iterator["Page"]:
    from corereloc.report.page import Page

    page = Page(shutil.get_terminal_size().columns)
    yield page
    # Importing rich's console takes a fifth of a small run, and in CI it would add no colour.
    if sys.stdout.isatty() or not _FORCING_COLOUR.isdisjoint(os.environ):
        from rich.console import Console

        emit(page.styled(Console(file=sys.stdout, width=page.width)))
    else:
        emit(page.take())
