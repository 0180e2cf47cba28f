"""Resolves what `make` installs on each supported platform, from wheels alone, and installs nothing.

It fails where a platform cannot be resolved, and where one is denied a package that has a wheel for it.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator

from platforms import CHECKOUT, LINUX, MACOS, PUFFERLIB, Platform, declared, pinned_version

SYSTEMS = (
    *((LINUX, "x86_64", (2, minor)) for minor in (28, 34, 35)),
    *((LINUX, "aarch64", (2, minor)) for minor in (28, 35)),
    *((MACOS, "arm64", (major,)) for major in (13, 14)),
    (MACOS, "x86_64", (13,)),
)
PYTHONS = ((3, 11), (3, 12), (3, 13), (3, 14))
ALONE = ("--no-deps", "--prerelease=disallow")
# What the portable PufferLib brings with it, beyond the lab's own requirements.
PUFFERLIB_NEEDS = ["nvidia-ml-py", "pyro-ppl", "rich-argparse", "setuptools"]


def resolve(platform: Platform, requirements: Iterable[str], *options: str) -> str | None:
    """The resolver's complaint, if it has one."""
    machine = platform.machine.replace("arm64", "aarch64")
    system = "apple-darwin" if platform.system == MACOS else "manylinux_{}_{}".format(*platform.release)
    target = [
        "--python-platform",
        f"{machine}-{system}",
        "--python-version",
        "{}.{}".format(*platform.python),
    ]
    done = subprocess.run(
        [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary", ":all:", *target, *options],
        input="\n".join(requirements),
        env={**os.environ, "MACOSX_DEPLOYMENT_TARGET": f"{platform.release[0]}.0"},
        capture_output=True,
        text=True,
    )
    return done.stderr.strip() if done.returncode else None


def faults(platform: Platform) -> Iterator[str]:
    requirements = platform.requirements(["dev"])
    if PUFFERLIB in requirements and not platform.has_pufferlib_wheel:
        requirements[PUFFERLIB] = PUFFERLIB_NEEDS
        if not resolve(platform, [f"{PUFFERLIB}=={pinned_version(PUFFERLIB)}"], *ALONE):
            yield f"{PUFFERLIB} has a wheel of its own here"
    pins = ["--constraints", str(CHECKOUT / "constraints.txt")] if platform.takes_pins else []
    if complaint := resolve(platform, (line for lines in requirements.values() for line in lines), *pins):
        yield complaint
    for loss in platform.losses():
        package = loss.packages[0]
        if not resolve(platform, [line.partition(";")[0] for line in declared(["dev"])[package]], *ALONE):
            yield f"{package} is left out, though it has a wheel here"


def main() -> int:
    failed = False
    for platform in (Platform(*system, python) for system in SYSTEMS for python in PYTHONS):
        found = list(faults(platform))
        lost = ", ".join(loss.packages[0] for loss in platform.losses())
        print(
            f"{'FAIL' if found else 'ok':<4} {platform}" + (f", without {lost}" if lost else ""), flush=True
        )
        for fault in found:
            print(fault)
        failed = failed or bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
