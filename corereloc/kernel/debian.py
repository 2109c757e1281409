"""Downloads from any Debian suite through apt, with its signature checks and a private state."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable

from corereloc.errors import CannotAskError, InputError

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Called with the bytes done and the bytes in all.
OnProgress = Callable[[int, int], None]

_DEBIAN_SUITES = "buster|bullseye|bookworm|trixie|forky|duke|sid|(?:old|un)?stable|testing"


def _require_apt() -> None:
    if not (shutil.which("apt-get") and os.path.exists(KEYRING)):
        raise CannotAskError(
            "kernels fetch",
            "Debian's kernels are verified with apt-get and debian-archive-keyring",
            "install both, or list kernels by path or URL in your own catalogue",
        )


def system_mirror() -> str:
    """Return the Debian mirror that this machine's apt uses."""
    _require_apt()
    command = ["apt-get", "update", "--print-uris"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    mirrors = re.findall(rf"^'(\S+)/dists/(?:{_DEBIAN_SUITES})/main/binary-", listing, re.MULTILINE)
    if not mirrors:
        raise CannotAskError(
            "kernels fetch", "this machine's apt sources name no Debian mirror", "give --mirror URL"
        )
    return str(next((m for m in mirrors if m.endswith("/debian")), mirrors[0]))


class Suite:
    """One suite and architecture. `state` is an empty folder that apt may fill."""

    def __init__(
        self, name: str, architecture: str, mirror: str, state: str, *, sources: bool = False
    ) -> None:
        _require_apt()
        if re.search(r'[\s"#]', mirror):
            raise InputError(mirror, "is not the URL of a mirror")
        self.name = name
        for folder in ("lists/partial", "cache/archives/partial", "none"):
            os.makedirs(os.path.join(state, folder))
        source = f"[arch={architecture} signed-by={KEYRING}] {mirror} {name} main\n"
        hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
        # The machine's own settings stay in force for proxies, but its hooks must not run.
        cleared = [f"APT::Update::{hook}" for hook in hooks] + ["APT::Architectures"]
        written = {
            "sources.list": f"deb {source}" + (f"deb-src {source}" if sources else ""),
            "status": "",
            "apt.conf": "".join(f"#clear {key};\n" for key in cleared),
        }
        for file_name, text in written.items():
            with open(os.path.join(state, file_name), "w", encoding="utf-8") as file:
                file.write(text)
        settings = {
            "Dir::Etc::SourceList": f"{state}/sources.list",
            "Dir::Etc::SourceParts": f"{state}/none",
            "Dir::Etc::Preferences": f"{state}/status",
            "Dir::Etc::PreferencesParts": f"{state}/none",
            "Dir::State::Lists": f"{state}/lists",
            "Dir::State::Status": f"{state}/status",
            "Dir::Cache": f"{state}/cache",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "APT::Architecture": architecture,
            "APT::Architectures::": architecture,
            "APT::Default-Release": "",
            "APT::Update::Error-Mode": "any",
            "APT::Get::AllowUnauthenticated": "false",
            "Acquire::AllowInsecureRepositories": "false",
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
        }
        self._options = ["-c", f"{state}/apt.conf", *(f"-o{k}={v}" for k, v in settings.items())]
        self.run("apt-get", "update")

    def run(
        self,
        tool: str,
        *words: str,
        folder: str | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> str:
        with subprocess.Popen(
            [tool, *self._options, *words],
            cwd=folder,
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                while True:
                    try:
                        output, errors = process.communicate(timeout=0.1)
                        break
                    except subprocess.TimeoutExpired:
                        tick()
            finally:
                process.terminate()
        if process.returncode:
            said = [line[3:] for line in errors.splitlines() if line.startswith("E: ")]
            cause = f"{tool} {words[0]} failed: {(said or [errors.strip()])[0]}"
            raise CannotAskError(f"Debian {self.name}", cause, "check the network, or try --mirror")
        return output

    def field(self, package: str, name: str) -> str:
        record = self.run("apt-cache", "show", "--no-all-versions", package)
        found = re.search(rf"^{name}: (.*)", record, re.MULTILINE)
        return found[1] if found else ""

    def dependencies(self, package: str) -> list[str]:
        return [item.split()[0] for item in self.field(package, "Depends").split(",") if item]

    def kernel_packages(self, package: str) -> list[str]:
        """Follow a metapackage to the packages of today's kernel."""
        images = [d for d in self.dependencies(package) if re.match(r"linux-image-\d", d)]
        image = images[0] if images else package
        parts = [
            d for d in self.dependencies(image) if re.match(r"linux-(base|binary|modules)-\d", d)
        ]
        return parts if any(part.startswith("linux-binary-") for part in parts) else [image]

    def download(self, packages: list[str], folder: str, on_progress: OnProgress) -> None:
        total = sum(int(self.field(package, "Size") or 0) for package in packages)

        def tick() -> None:
            on_progress(sum(item.stat().st_size for item in os.scandir(folder)), total)

        self.run("apt-get", "download", *packages, folder=folder, tick=tick)
        tick()
