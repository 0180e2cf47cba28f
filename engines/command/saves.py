"""Tells a script's checkpoint from its other files: the newest model that is whole."""

from __future__ import annotations

import json
import os
import re
import struct
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engines.command.names import normal
from engines.util.files import MODEL_SUFFIXES, SCRIPT_SUFFIXES

UNFINISHED = re.compile(
    r"(?i)^\.|~$|^(te?mp|incomplete)[._-]|[._-]te?mp([._-]|\d*$)|[._-](part|partial|incomplete|lock)(\.\w+|\d*)$"
)
COMPANION = re.compile(
    r"(?<!and_)(?<!with_)(?<![a-z])((vec_?)?normali[sz](e|er|ation)|(vec|obs)_?norm|rms|scaler"
    r"|evaluations|optimi[sz]er|optim|scheduler|buffer|rng|training_args|tfevents|monitor)(?![a-z])"
)
MODEL_NAME = re.compile(r"model|policy|actor|agent|weights|params|checkpoint|ckpt|q_?table")
LATEST_NAME = re.compile(r"(?<![a-z])(best|last|latest|final)(?![a-z])")
BEST_NAME = re.compile(r"(?i)(?<![a-z])best(?![a-z])")
RESUME_NAME = re.compile(r"(?<![a-z])(checkpoint|ckpt|last|latest)(?![a-z])")
# These are the checkpoint only if nothing else is.
UNLIKELY = re.compile(
    r"(?<!actor_)(?<![a-z])(critic|value|target|qf\d?|discriminator|opt|replay|stats|norm|onnx)(?![a-z])"
)
DATA_NAME = re.compile(
    r"(?<![a-z])(data(set)?s?|cache|results?|history|returns|rewards|scores|losses"
    r"|pred(iction)?s|logits|features|embeddings|figures|plots)(?![a-z])"
)
RECORD_SUFFIXES = (".log", ".out", ".csv", ".png", ".jpg", ".gif", ".mp4", ".pdf", ".yaml", ".yml", ".jsonl")
SAVE_FOLDER = re.compile(r"(?i)((checkpoint|ckpt|step|epoch|iter(ation)?|save)\D?)?\d+")
# A save this much smaller than the one before it was cut short.
SHRUNK = 0.9
MODEL = 4


class Saved(NamedTuple):
    tier: int
    """Higher is more surely the model, up to `MODEL`."""
    written: int
    numbers: list[int]
    size: int
    path: Path


def files_under(folder: Path, since: int = 0, links: bool = True) -> Iterator[Path]:
    """Those written from `since` on, in nanoseconds, unless they are hidden or plainly unfinished."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):  # the script removed it meanwhile
                if UNFINISHED.search(entry.name) or entry.name == "__pycache__":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    yield from files_under(Path(entry.path), since, links)
                elif entry.is_file(follow_symlinks=links) and entry.stat().st_mtime_ns >= since:
                    yield Path(entry.path)


def is_part_of_a_save(path: Path) -> bool:
    """For a folder in which the script writes other things too. The path is from there."""
    if path.suffix in (*RECORD_SUFFIXES, *SCRIPT_SUFFIXES) or re.search(r"tfevents|evaluations", path.name):
        return False
    if MODEL_NAME.search(path.name.lower()) or SAVE_FOLDER.fullmatch(path.parent.name):
        return path.suffix in MODEL_SUFFIXES or not re.search(
            r"config|summary|card|info|(\b|_)log\b|params\.", path.name.lower()
        )
    return path.suffix in MODEL_SUFFIXES and not any(
        DATA_NAME.search(normal(part))
        for part in (path.stem, *(part for part in path.parts[:-1] if "result" not in part))
    )


def is_surely_saved(path: Path, model: Path | None) -> bool:
    """What `lab gc` may remove of those: a file of unknown name may be a result."""
    name = normal(path.name)
    if (
        path.suffix in MODEL_SUFFIXES
        and not DATA_NAME.search(name)
        and (_is_named(path) or COMPANION.search(name))
    ):
        return True
    if model and SAVE_FOLDER.fullmatch(save_folder(model).name):
        return _series(save_folder(path)) == _series(save_folder(model))
    return model is not None and _series(path) == _series(model)


def newest_model(files: Iterable[Path], ended_well: bool, parent: Path | None = None) -> Path | None:
    """Unless the script `ended_well`, a save is held against the one before, or the one it resumed from."""
    saves = sorted(filter(None, map(_saved, files)), reverse=True)
    named = next((saved for saved in saves if saved.tier == MODEL and _is_named(saved.path)), None)
    resumed = _saved(parent) if parent else None
    for place, saved in enumerate(saves):
        earlier = (other for other in saves[place + 1 :] if _series(other.path) == _series(saved.path))
        before = next(
            earlier, resumed if resumed and _series(resumed.path.name) == _series(saved.path.name) else None
        )
        # Beside `model.pt`, a later file of any name is a model only if it looks like that one.
        if named and not _is_named(saved.path) and named.written < saved.written and not _alike(saved, named):
            continue
        if _is_whole(saved) and (ended_well or not _falls_short(saved, before)):
            return saved.path
    return None


def is_for_resuming(path: Path) -> bool:
    named = RESUME_NAME.search(normal(path.name)) and not BEST_NAME.search(path.name)
    return bool(named) and path.suffix in MODEL_SUFFIXES


def _is_named(path: Path) -> bool:
    return bool(MODEL_NAME.search(path.name.lower()) or LATEST_NAME.search(normal(path.name)))


def _alike(saved: Saved, model: Saved) -> bool:
    """With an optimiser's state, a save is three times as large as without."""
    return saved.path.suffix == model.path.suffix and model.size / 4 <= saved.size <= model.size * 4


def save_folder(model: Path) -> Path:
    """The folder that is the save, such as `checkpoint-500`, for a script that loads one."""
    return next((folder for folder in model.parents[:3] if SAVE_FOLDER.fullmatch(folder.name)), model.parent)


def accompanies(path: Path, model: Path) -> bool:
    """Whether a file beside the model belongs to its save: it has the same numbers in its name, or none."""
    return re.findall(r"\d+", path.stem) in ([], re.findall(r"\d+", model.stem))


def _saved(path: Path) -> Saved | None:
    name = normal(path.name)
    if COMPANION.search(name):
        return None
    if path.suffix in MODEL_SUFFIXES and not DATA_NAME.search(name):
        # A script may write in `tmp/` and rename from there, or keep everything in it.
        tier = MODEL - bool(UNLIKELY.search(name) or path.parent.name in ("tmp", "temp"))
    else:
        tier = (path.suffix not in RECORD_SUFFIXES) + bool(MODEL_NAME.search(name))
    try:
        status = path.stat()
    except OSError:
        return None
    numbers = [int(digits) for digits in re.findall(r"\d{1,18}", f"{path.parent.name}/{path.name}")]
    return Saved(tier, status.st_mtime_ns, numbers, status.st_size, path)


def _series(path: Path | str) -> str:
    return re.sub(r"[\d.]*\d", "", str(path))


def _falls_short(saved: Saved, earlier: Saved | None) -> bool:
    if earlier is None:
        return False
    if saved.size < SHRUNK * earlier.size and saved.path.suffix not in (".zip", ".npz", ".keras"):
        return True
    in_folders = save_folder(saved.path).name != save_folder(earlier.path).name
    return _parts(saved.path, in_folders) < _parts(earlier.path, in_folders)


def _parts(model: Path, in_own_folder: bool) -> set[str]:
    """The files of its save: those of a numbered folder, or those beside it with its numbers."""
    folder = save_folder(model)
    if in_own_folder:
        return {_series(path.relative_to(folder)) for path in files_under(folder)}
    beside = (path for path in folder.glob("*") if path.suffix in MODEL_SUFFIXES and accompanies(path, model))
    return {_series(path.name) for path in beside if re.search(r"\d", path.stem) and "best" not in path.name}


def _is_whole(saved: Saved) -> bool:
    """For the formats whose files say where they end. PyTorch and Stable-Baselines3 write zip files."""
    path, size = saved.path, saved.size
    try:
        with path.open("rb") as file:
            start = file.read(8)
            if start.startswith(b"PK"):
                return zipfile.is_zipfile(file)
            if start.startswith(b"\x80") and path.suffix in (".pkl", ".pickle"):
                return os.pread(file.fileno(), 1, size - 1) == b"."
            if path.suffix == ".safetensors" and file.read(1) == b"{":
                (length,) = struct.unpack("<Q", start)
                tensors = json.loads(os.pread(file.fileno(), min(length, size), 8)).values()
                end: int = 8 + length + max(each.get("data_offsets", [0, 0])[1] for each in tensors)
                return size >= end
    except (OSError, ValueError):
        return False
    return size > 0 or path.suffix not in MODEL_SUFFIXES
