"""Which dependencies have wheels where. Markers cannot say it all, since none names the version of glibc.

`check_platforms.py` holds these rules against the package index.
"""

from __future__ import annotations

import platform
import re
import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
LINUX, MACOS = "linux", "darwin"
PUFFERLIB = "pufferlib-core"
NEED_TORCH = ("torch", "heavyball", PUFFERLIB, "stable-baselines3", "onnx", "onnxruntime", "onnxscript")


@dataclass(frozen=True)
class Loss:
    packages: tuple[str, ...]
    message: str


@dataclass(frozen=True)
class Platform:
    system: str
    machine: str
    release: tuple[int, ...]
    """Of glibc, or of macOS. Empty for a Linux with another C library."""
    python: tuple[int, int]

    @classmethod
    def current(cls) -> Platform:
        release = platform.mac_ver()[0] if sys.platform == MACOS else platform.libc_ver()[1]
        numbers = tuple(map(int, re.findall(r"\d+", release)[:2]))
        return cls(sys.platform, platform.machine(), numbers, sys.version_info[:2])

    def __str__(self) -> str:
        release = ".".join(map(str, self.release))
        system = f"macOS {release}" if self.system == MACOS else f"glibc {release or 'absent'}"
        return "Python {}.{}, {}, {}".format(*self.python, system, self.machine)

    def has_glibc(self, minor: int) -> bool:
        return self.system == LINUX and self.machine in ("x86_64", "aarch64") and self.release >= (2, minor)

    def has_apple_silicon(self, least_macos: int = 11) -> bool:
        return self.system == MACOS and self.machine == "arm64" and self.release >= (least_macos,)

    @property
    def takes_pins(self) -> bool:
        """Whether the versions in constraints.txt have wheels here."""
        return self.has_glibc(28) or self.has_apple_silicon(14)

    @property
    def has_pufferlib_wheel(self) -> bool:
        on_linux = self.has_glibc(34) and self.machine == "x86_64"
        return self.python < (3, 13) and (on_linux or self.has_apple_silicon())

    def losses(self) -> Iterator[Loss]:
        if not (self.has_glibc(35) or self.has_apple_silicon(14)):
            yield Loss(("mlx",), "No MLX engine: its wheels need glibc 2.35, or macOS 14 on Apple silicon.")
        if not (self.has_glibc(28) or self.has_apple_silicon()):
            engines = "No PufferLib, TD3 or Dreamer engine"
            yield Loss(NEED_TORCH, f"{engines}: PyTorch's wheels need glibc 2.28, or Apple silicon.")
        if self.has_apple_silicon() and not self.has_apple_silicon(14) and self.python >= (3, 14):
            yield Loss(
                ("onnxruntime",), "No ONNX export: on Python 3.14, onnxruntime's wheels need macOS 14."
            )
        if self.system == MACOS and self.machine == "x86_64" and self.python >= (3, 14):
            yield Loss(("numba",), "No hockey: on an Intel Mac, Numba's wheels end at Python 3.13.")

    def requirements(self, extras: Sequence[str] = ()) -> dict[str, list[str]]:
        """The declared requirements that can be met here, by package."""
        lost = {package for loss in self.losses() for package in loss.packages}
        return {name: lines for name, lines in declared(extras).items() if name not in lost}


def declared(extras: Sequence[str] = ()) -> dict[str, list[str]]:
    """The requirements in pyproject.toml, by package."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    lines = [
        *project["dependencies"],
        *(line for x in extras for line in project["optional-dependencies"][x]),
    ]
    found: dict[str, list[str]] = {}
    for line in lines:
        name = re.split(r"[^\w-]", line)[0].lower()
        if name == project["name"]:
            found |= declared(re.findall(r"\w+", line.removeprefix(name)))
        else:
            found.setdefault(name, []).append(line)
    return found


def pinned_version(package: str) -> str:
    pins = (line.partition("==") for line in (CHECKOUT / "constraints.txt").read_text().splitlines())
    return next(version for name, _, version in pins if name == package)
