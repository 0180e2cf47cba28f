"""Installs the lab into the Python that runs this, with every engine that the machine has wheels for."""

from __future__ import annotations

import argparse
import importlib.metadata
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from platforms import CHECKOUT, LINUX, PUFFERLIB, Platform, pinned_version

TORCH_WARNING = """\
PyTorch's usual build for Linux brings CUDA 13: a download of about 3 GB, which needs NVIDIA's driver 580
and a GPU newer than the V100. For a CPU build or an older CUDA, press Ctrl-C and see docs/install.md."""
# Any of its wheels will do, since they differ only in the compiled kernel.
PUFFERLIB_WHEEL = ("--python-version=3.12", "--platform=manylinux_2_34_x86_64", "--only-binary=:all:")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dev", action="store_true", help="editable, with the test tools and pinned versions"
    )
    parser.add_argument("--torch-index", metavar="URL", help="take PyTorch from this package index")
    options = parser.parse_args()
    platform = Platform.current()
    requirements = platform.requirements(["dev"] if options.dev else [])
    notes = [loss.message for loss in platform.losses()]
    say(f"Installing for {platform}", *notes)

    pinned = options.dev and platform.takes_pins
    if "torch" in requirements:
        if options.torch_index:
            say(f"Installing PyTorch from {options.torch_index}")
            install(*requirements["torch"], "--index-url", options.torch_index)
        if torch := installed_version("torch"):
            say(f"Keeping the PyTorch that is installed, {torch}")
            requirements["torch"].append(f"torch=={torch}")
            # Another release of PyTorch may need other releases of what it depends on.
            pinned = pinned and torch.partition("+")[0] == pinned_version("torch")
        elif platform.system == LINUX:
            say(TORCH_WARNING)

    with tempfile.TemporaryDirectory() as scratch:
        if PUFFERLIB in requirements and not platform.has_pufferlib_wheel:
            say("PufferLib has no wheel for this platform; taking the Python files from another's")
            wheel = portable_pufferlib(Path(scratch))
            requirements[PUFFERLIB] = [str(wheel)] if wheel else []
            notes += [] if wheel else ["No PufferLib engine: its wheel could not be downloaded."]
        say("Installing the dependencies, which takes a few minutes")
        pins = ["--constraint", str(CHECKOUT / "constraints.txt")] if pinned else []
        install(*pins, *(line for lines in requirements.values() for line in lines))
    say("Installing the lab")
    install("--no-deps", *(["--editable"] if options.dev else []), str(CHECKOUT))
    say("Installed; `lab doctor` checks it", *notes)


def say(*lines: str) -> None:
    print("", *(f"==> {line}" for text in lines for line in text.splitlines()), sep="\n", flush=True)


def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def pip(*arguments: str) -> bool:
    return subprocess.run([sys.executable, "-m", "pip", *arguments]).returncode == 0


def install(*arguments: str) -> None:
    # An older release with a wheel serves better than a newer one that has to be compiled.
    if not pip("install", "--prefer-binary", "--no-warn-conflicts", *arguments):
        sys.exit("Set-up failed, for the reason that pip gives above. docs/install.md has the usual causes.")


def portable_pufferlib(folder: Path) -> Path | None:
    wanted = f"{PUFFERLIB}=={pinned_version(PUFFERLIB)}"
    if not pip("download", "--no-deps", *PUFFERLIB_WHEEL, "--dest", str(folder), wanted):
        return None
    return without_extensions(next(folder.glob("*.whl")))


def without_extensions(wheel: Path) -> Path:
    """A copy for any platform. PufferLib's one extension is a kernel that the engine replaces anyway."""
    name, version, *_ = wheel.stem.split("-")
    info = f"{name}-{version}.dist-info"
    portable = wheel.with_name(f"{name}-{version}-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(portable, "w") as copy:
        files = {path: source.read(path) for path in source.namelist() if not path.endswith((".so", "/"))}
        files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in files).encode()
        for path, data in files.items():
            copy.writestr(path, data)
    return portable


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
