"""Gathers named values, and writes them out a row at a time."""

from __future__ import annotations

import csv
import importlib.util
import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partialmethod
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from engines.mlx_baselines.common.arrays import to_numpy
from engines.util.files import atomic_write

Row: TypeAlias = dict[str, Any]
Excluded: TypeAlias = dict[str, tuple[str, ...]]

DEBUG, INFO, WARN, ERROR, DISABLED = 10, 20, 30, 40, 50


@dataclass
class Video:
    """For TensorBoard, which needs MoviePy 1 for it. The axes are video, time, channel, height and width."""

    frames: Any
    fps: float


@dataclass
class Figure:
    figure: Any
    close: bool


@dataclass
class Image:
    image: Any
    dataformats: str


@dataclass
class HParam:
    hparam_dict: dict[str, Any]
    metric_dict: dict[str, float]


class KVWriter:
    def write(self, key_values: Row, key_excluded: Excluded, step: int = 0) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


def _as_text(key_values: Row, key_excluded: Excluded, *formats: str) -> Row:
    """The values that a text format can hold and was not told to skip."""
    return {
        key: value.tolist() if hasattr(value, "tolist") else value
        for key, value in key_values.items()
        if not set(formats) & set(key_excluded.get(key, ()))
        and not isinstance(value, (Video, Figure, Image, HParam))
    }


class HumanOutputFormat(KVWriter):
    def __init__(self, filename_or_file: str | Path | TextIO) -> None:
        self._target = filename_or_file

    def write(self, key_values: Row, key_excluded: Excluded, step: int = 0) -> None:
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for key, value in sorted(_as_text(key_values, key_excluded, "stdout", "log").items()):
            group, name = key.split("/", 1) if "/" in key else ("", key)
            shown = f"{value:.3g}" if isinstance(value, float) else str(value)
            groups[group].append((f"   {name}" if group else name, shown))
        lines = [line for group, rows in groups.items() for line in [(f"{group}/", "")] * bool(group) + rows]
        if lines:
            left, right = (max(map(len, column)) for column in zip(*lines, strict=True))
            rule = "-" * (left + right + 7)
            self.say(
                "\n".join([rule, *(f"| {name:{left}} | {shown:{right}} |" for name, shown in lines), rule])
            )

    def say(self, text: str) -> None:
        if isinstance(self._target, (str, Path)):
            with Path(self._target).open("a") as file:
                print(text, file=file)
        else:
            # A progress bar stands in for standard output while it shows.
            print(text, file=sys.stdout if self._target is sys.__stdout__ else self._target, flush=True)


class CSVOutputFormat(KVWriter):
    def __init__(self, filename: str | Path) -> None:
        self._path = Path(filename).absolute()
        self._path.write_text("")
        self.keys: list[str] = []

    def write(self, key_values: Row, key_excluded: Excluded, step: int = 0) -> None:
        row = _as_text(key_values, key_excluded, "csv")
        if new := [key for key in row if key not in self.keys]:
            self.keys += new
            with (
                self._path.open(newline="") as earlier,
                atomic_write(self._path) as scratch,
                scratch.open("w", newline="") as file,
            ):
                widened = csv.DictWriter(file, self.keys)
                widened.writeheader()
                widened.writerows(csv.DictReader(earlier))
        with self._path.open("a", newline="") as file:
            csv.DictWriter(file, self.keys).writerow(row)


class JSONOutputFormat(KVWriter):
    def __init__(self, filename: str | Path) -> None:
        self._path = Path(filename).absolute()
        self._path.write_text("")

    def write(self, key_values: Row, key_excluded: Excluded, step: int = 0) -> None:
        with self._path.open("a") as file:
            print(json.dumps(_as_text(key_values, key_excluded, "json")), file=file)


class TensorBoardOutputFormat(KVWriter):
    def __init__(self, folder: str | Path) -> None:
        if importlib.util.find_spec("tensorboard") is None:
            raise ImportError("logging for TensorBoard needs it; pip install 'lab-cockpit[tensorboard]'")
        # Scripts call `writer` themselves, and expect Stable-Baselines3's, which is PyTorch's.
        self._library = importlib.import_module("torch.utils.tensorboard")
        self.writer = self._library.SummaryWriter(str(folder))

    def write(self, key_values: Row, key_excluded: Excluded, step: int = 0) -> None:
        for key, value in key_values.items():
            if "tensorboard" not in key_excluded.get(key, ()):
                self._add(key, value, step)
        self.writer.flush()

    def _add(self, key: str, value: Any, step: int) -> None:
        if isinstance(value, str):
            self.writer.add_text(key, value, step)
        elif isinstance(value, Video):
            self.writer.add_video(key, to_numpy(value.frames), step, value.fps)
        elif isinstance(value, Figure):
            self.writer.add_figure(key, value.figure, step, close=value.close)
        elif isinstance(value, Image):
            self.writer.add_image(key, to_numpy(value.image), step, dataformats=value.dataformats)
        elif isinstance(value, HParam):
            for summary in self._library.summary.hparams(value.hparam_dict, value.metric_dict):
                self.writer.file_writer.add_summary(summary)
        elif hasattr(value, "shape") or isinstance(value, (int, float)):
            # What is neither a number nor an array, such as None, is left to the text formats.
            numbers = to_numpy(value).astype(float)
            (self.writer.add_histogram if numbers.ndim else self.writer.add_scalar)(key, numbers, step)

    def close(self) -> None:
        self.writer.close()


class Logger:
    def __init__(self, folder: str | None, output_formats: Sequence[KVWriter]) -> None:
        self.dir, self.output_formats = folder, list(output_formats)
        self.level = INFO
        self.name_to_value: Row = defaultdict(float)
        self.name_to_count: dict[str, int] = defaultdict(int)
        self.name_to_excluded: Excluded = {}

    def record(self, key: str, value: Any, exclude: str | tuple[str, ...] | None = None) -> None:
        self.name_to_value[key] = value
        self.name_to_excluded[key] = (exclude,) if isinstance(exclude, str) else exclude or ()

    def record_mean(
        self, key: str, value: float | None, exclude: str | tuple[str, ...] | None = None
    ) -> None:
        if value is not None:
            self.name_to_count[key] += 1
            mean = self.name_to_value[key]
            self.record(key, mean + (value - mean) / self.name_to_count[key], exclude)

    def dump(self, step: int = 0) -> None:
        if self.level == DISABLED:
            return
        for output in self.output_formats:
            output.write(self.name_to_value, self.name_to_excluded, step)
        for table in (self.name_to_value, self.name_to_count, self.name_to_excluded):
            table.clear()

    def set_level(self, level: int) -> None:
        self.level = level

    def log(self, *words: object, level: int = INFO) -> None:
        for output in self.output_formats:
            if level >= self.level and isinstance(output, HumanOutputFormat):
                output.say(" ".join(map(str, words)))

    debug = partialmethod(log, level=DEBUG)
    info = partialmethod(log, level=INFO)
    warn = partialmethod(log, level=WARN)
    error = partialmethod(log, level=ERROR)

    def get_dir(self) -> str | None:
        return self.dir

    def close(self) -> None:
        for output in self.output_formats:
            output.close()


FORMATS: dict[str, Callable[[Path], KVWriter]] = {
    "stdout": lambda _: HumanOutputFormat(sys.stdout),
    "log": lambda folder: HumanOutputFormat(folder / "log.txt"),
    "csv": lambda folder: CSVOutputFormat(folder / "progress.csv"),
    "json": lambda folder: JSONOutputFormat(folder / "progress.json"),
    "tensorboard": TensorBoardOutputFormat,
}


def configure(folder: str | Path | None = None, format_strings: Sequence[str] | None = None) -> Logger:
    """A logger for `model.set_logger`. With no folder it makes a temporary one."""
    if format_strings is None:
        format_strings = os.environ.get("SB3_LOG_FORMAT", "stdout,log,csv").split(",")
    names = [name for name in format_strings if name]
    if unknown := [name for name in names if name not in FORMATS]:
        raise ValueError(f"{', '.join(unknown)} is not a log format; use any of {', '.join(FORMATS)}")
    path = Path(folder or os.environ.get("SB3_LOGDIR") or tempfile.mkdtemp(prefix="mlx-baselines-"))
    path.mkdir(parents=True, exist_ok=True)
    logger = Logger(str(path), [FORMATS[name](path.absolute()) for name in names])
    if set(names) - {"stdout"}:
        logger.log(f"Logging to {path}")
    return logger
