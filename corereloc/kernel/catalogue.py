"""Named kernels and sets of them: the catalogue that ships, and the user's own."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from corereloc import files, tomlfile
from corereloc.errors import InputError
from corereloc.kernel import cache
from corereloc.kernel.target import Extras

FORMAT = 1

_NAME = re.compile(r"[A-Za-z0-9][\w.+-]*")
_DEBIAN_WORD = re.compile(r"[a-z0-9][a-z0-9.+-]*")
_KEYS: dict[str, type] = {
    **dict.fromkeys(("description", "path", "url", "sha256"), str),
    **dict.fromkeys(("suite", "package", "architecture", "kconfig", "symbols"), str),
    "modules": list,
    "external_btf": bool,
}


class Listed(NamedTuple):
    """One kernel. It has a path, or a URL, or a Debian suite and package."""

    name: str
    extras: Extras
    description: str = ""
    path: str = ""
    url: str = ""
    sha256: str = ""
    suite: str = ""
    package: str = ""
    architecture: str = "amd64"

    @property
    def folder(self) -> str:
        """Where a download is kept. A changed entry gets another folder."""
        source = f"{self.sha256} {self.suite} {self.package} {self.architecture}"
        return os.path.join(downloads(), f"{self.name}.{crc32(source.encode()):08x}")

    @property
    def file(self) -> str | None:
        """The file that holds the kernel, or None if it is yet to be fetched."""
        if self.path:
            return self.path
        names = sorted(os.listdir(self.folder)) if os.path.isdir(self.folder) else []
        # From 7.2 Debian's image is in linux-binary-*, which sorts before its companions.
        names = [name for name in names if self.url or not name.startswith("linux-base-")]
        return os.path.join(self.folder, names[0]) if names else None


def downloads() -> str:
    return os.path.join(cache.root(), "kernels")


def _user_files() -> list[str]:
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    path = os.path.join(home, "corereloc", "kernels.toml")
    return [path] if os.path.exists(path) else []


class Catalogue:
    """A later file's entry replaces an earlier one of the same name."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self.kernels: dict[str, Listed] = {}
        self.sets: dict[str, list[str]] = {}
        for path in (os.path.join(files.BUNDLED, "catalogue.toml"), *_user_files(), *paths):
            self._add(path)

    def _add(self, path: str) -> None:
        table = tomlfile.load(path)
        if table.pop("format", FORMAT) != FORMAT:
            raise InputError(path, "is in a newer catalogue format", "upgrade corereloc")
        tomlfile.check(table, {"kernels": dict, "sets": dict}, path)
        for name, entry in table.get("kernels", {}).items():
            self.sets.pop(name, None)
            self.kernels[name] = _listed(name, entry, path)
        sets = table.get("sets", {})
        self.sets |= tomlfile.check(sets, dict.fromkeys(sets, list), path, "sets")
        for name, members in sets.items():
            for member in members:
                if member not in self:
                    raise InputError(path, f"set `{name}` names `{member}`, which is not listed")

    def __contains__(self, name: str) -> bool:
        return name in self.kernels or name in self.sets

    def expand(self, names: Iterable[str]) -> list[Listed]:
        """Return the kernels that these kernel and set names stand for, each once."""
        found: list[Listed] = []
        seen: set[str] = set()
        pending = list(names)[::-1]
        while pending:
            name = pending.pop()
            if name not in self:
                raise InputError(name, "is not in the catalogue", "see `corereloc kernels list`")
            if name not in seen:
                seen.add(name)
                if name in self.sets:
                    pending += self.sets[name][::-1]
                else:
                    found.append(self.kernels[name])
        return found


def _listed(name: str, entry: object, path: str) -> Listed:
    if isinstance(entry, dict) and any(isinstance(value, dict) for value in entry.values()):
        raise InputError(path, f"kernel `{name}` holds a table", 'quote a name with dots: "6.1"')
    fields = dict(tomlfile.check(entry, _KEYS, path, f"kernels.{name}"))

    def refuse(cause: str) -> InputError:
        return InputError(path, f"kernel `{name}` {cause}")

    def beside(relative: str) -> str:
        if "\0" in relative:
            raise refuse("has a path with a NUL in it")
        return os.path.join(os.path.dirname(path), os.path.expanduser(relative))

    if not _NAME.fullmatch(name):
        raise refuse("needs a name of letters, digits and `._+-`")
    if sum(bool(fields.get(key)) for key in ("path", "url", "package")) != 1:
        raise refuse("needs exactly one of `path`, `url` and `package`")
    if "url" in fields and not re.fullmatch(r"[0-9a-fA-F]{64}", fields.get("sha256", "")):
        raise refuse("has a `url`, so it needs a `sha256` of 64 hex digits")
    debian = fields.get("suite", ""), fields.get("package", ""), fields.get("architecture", "all")
    if "package" in fields and not all(map(_DEBIAN_WORD.fullmatch, debian)):
        raise refuse("needs a `suite`, `package` and `architecture` as Debian spells them")
    fields |= {key: beside(fields[key]) for key in ("path", "kconfig", "symbols") if key in fields}
    extras = Extras(
        fields.pop("kconfig", None),
        fields.pop("symbols", None),
        tuple(map(beside, fields.pop("modules", ()))),
        fields.pop("external_btf", False),
    )
    return Listed(name, extras, **fields)
