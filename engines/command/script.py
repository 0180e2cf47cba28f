"""What a command's own text tells: which script it runs, and what that script mentions. Nothing is run."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from engines.util.files import SCRIPT_SUFFIXES

MAX_FILES, MAX_FILE_BYTES = 300, 1 << 20
IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?\s*([\w., \t]+)", re.MULTILINE)
PATH_LITERAL = re.compile(r"""["']((?:/|~/|\.\./)[^"'\s{%*]*)""")
TOTAL = re.compile(r"(?:\.learn\(|\btotal_timesteps(?:: int)? ?= ?)(?:int\()?(\d+(?:_\d+)*(?:e\d)?)[,)\n]")
OTHER_DEFAULTS = re.compile(r"set_defaults|fromfile_prefix_chars|envvar|default_map|\.cli\([^)]*default ?=")
SYSTEM = ("proc", "sys", "dev", "usr", "etc", "bin", "lib")


def script_place(command: Sequence[str]) -> int:
    """Where the script stands in a command. Words before it are a launcher's, such as torchrun's."""
    for place, word in enumerate(command):
        after_interpreter = any(
            Path(earlier).name.startswith(("python", "torchrun")) for earlier in command[:place]
        )
        before = command[place - 1] if place else ""
        shell = before in ("-c", "-lc") and command[0].endswith("sh")
        if word.endswith(SCRIPT_SUFFIXES) or shell or (before in ("-m", "-c") and after_interpreter):
            return place
    return 0


class Script:
    """The files that a command names, and the modules beside them that those import."""

    def __init__(self, command: Sequence[str], folder: Path, further: Sequence[Path] = ()) -> None:
        self.command, self.folder, self._further = command, folder, further

    @cached_property
    def entries(self) -> list[Path]:
        return list(dict.fromkeys(self._named_by(self.command)))

    def _named_by(self, words: Sequence[str]) -> Iterator[Path]:
        # Arguments that name data or outputs are not code. A shell's `-c` holds a whole command.
        words = [piece for word in words for piece in dict.fromkeys([word, *word.split()])]
        found = [self.folder / word for word in words if word.endswith(SCRIPT_SUFFIXES)]
        found += [
            self.folder / word for word in words[:1] if os.sep in word and _is_script(self.folder / word)
        ]
        for flag, module in pairwise(words):
            found += _module_files(self.folder, module, "__main__") if flag == "-m" else []
        yield from (Path(os.path.normpath(path)) for path in found if os.path.isfile(path))  # noqa: PTH113

    @cached_property
    def text(self) -> str:
        """The command and all of that code, as one text."""
        return "\n".join([" ".join(self.command), *self.texts.values()])

    @cached_property
    def texts(self) -> dict[Path, str]:
        texts, files = dict[Path, str](), [*self.entries, *self._further]
        roots = [*dict.fromkeys([*(path.parent for path in self.entries), self.folder, self.folder / "src"])]
        files += self._imported_by(" ".join(self.command).replace(";", "\n"), self.folder, roots)
        while files and len(texts) < MAX_FILES:
            if (path := Path(os.path.normpath(files.pop(0)))) not in texts:
                texts[path] = ""
                with suppress(OSError), path.open(errors="replace") as file:
                    texts[path] = file.read(MAX_FILE_BYTES)
                if path.suffix == ".py":
                    roots += [root for root in self._added_to_path(texts[path], path) if root not in roots]
                    files += self._imported_by(texts[path], path.parent, roots)
                else:
                    files += self._named_by(["sh", *re.findall(r"[\w./-]+", texts[path])])
        return texts

    def _added_to_path(self, text: str, file: Path) -> Iterator[Path]:
        """Where `sys.path.append("../lib")` or `sys.path.insert(0, HERE.parent)` may lead."""
        for call in re.findall(r"sys\.path\.(?:append|insert)\((.*)", text):
            written = [part for part in re.findall(r"""["']([^"']*)["']""", call) if not part.startswith("/")]
            for base in (self.folder, *file.parents[:3]) if written or "/" not in call else ():
                yield Path(os.path.normpath(base.joinpath(*written)))

    def _imported_by(self, text: str, beside: Path, roots: list[Path]) -> Iterator[Path]:
        for package, listed in IMPORT.findall(text):
            levels = len(package) - len(package.lstrip("."))
            for root in [beside.joinpath(*[os.pardir] * (levels - 1))] if levels else [beside, *roots]:
                for name in re.findall(r"(?:^|,)\s*([\w.]+)", listed):
                    module = f"{package.lstrip('.')}.{name}".strip(".")
                    yield from filter(os.path.isfile, _module_files(root, module, "__init__"))

    def flag_for(self, name: str) -> str | None:
        """How the script would take a setting that the command does not give, if it declares one."""
        dashed = name.replace("_", "-")
        for flag in (f"--{dashed}", f"--{name}"):
            if re.search(rf"""["']{re.escape(flag)}["']""", self.text):
                return flag
        word = re.escape(name)
        if "tyro" in self.text and re.search(rf"^\s+{word}: ", self.text, re.MULTILINE):
            return f"--{dashed}"
        if re.search(rf"""DEFINE_\w+\(\s*["']{word}["']""", self.text):
            return f"--{name}"
        if "hydra" in self.text and re.search(rf"\b(cfg|conf|config)\.{word}\b", self.text):
            return f"{name}="
        return None

    def declaration(self, name: str) -> str:
        """What the script says of an option: the rest of its `add_argument` call, or its annotation."""
        spelt = re.escape(name).replace("_", "[-_]")
        call = rf"""["']--{spelt}["']((?:[^()]|\([^()]*\)){{0,300}})"""
        found = re.search(rf"{call}|^\s+{spelt}(: \w+)", self.text, re.MULTILINE)
        return found[1] or found[2] or "" if found else ""

    def default(self, name: str) -> int | float | str | None:
        """An option's default, where it is declared once, as a literal, and nothing else can supply it."""
        nodes = [node for path, text in self.texts.items() if path.suffix == ".py" for node in _nodes(text)]
        found = [value for node in nodes for value in _defaults_in(node, name, "tyro" in self.text)]
        if len(found) != 1 or not isinstance(found[0], ast.Constant) or OTHER_DEFAULTS.search(self.text):
            return None
        value = found[0].value
        return value if isinstance(value, (int, float, str)) and not isinstance(value, bool) else None

    @property
    def options(self) -> list[str]:
        """The names of those that it declares with two dashes."""
        return [name.replace("-", "_") for name in re.findall(r"""["']--([\w-]+)["']""", self.text)]

    @property
    def reads_config(self) -> bool:
        """Whether it may take settings from its run's `config.json`."""
        return re.search(r"LAB_RUN_DIR|\{run_dir\}", self.text) is not None

    @property
    def total_timesteps(self) -> int | None:
        """As Stable-Baselines3 and CleanRL scripts write it, if the script has but one such number."""
        written = {int(float(number)) for number in TOTAL.findall(self.text)}
        return written.pop() if len(written) == 1 else None

    @property
    def levels_up(self) -> int:
        """How far above its folder the script may reach for files."""
        climbs = re.findall(r"(?:\.\./)++|(?:\.parent\b)++", self.text)
        return max(
            [1, *(climb.count("../") + climb.count(".parent") - (climb[1] == "p") for climb in climbs)]
        )

    def folders_mentioned(self, arguments: Sequence[str]) -> list[Path]:
        """The folders outside its own that the script, or its arguments, may write in."""
        written = [*PATH_LITERAL.findall(self.text), *(word.rpartition("=")[2] for word in arguments[1:])]
        paths = [os.path.normpath(self.folder / os.path.expanduser(text)) for text in written]  # noqa: PTH111
        # A name may be completed at run time, as in f"/logs/run_{seed}".
        folders = {Path(path if os.path.isdir(path) else os.path.dirname(path)) for path in paths}  # noqa: PTH112, PTH120
        folders = {
            path
            for path in folders
            if not self.folder.is_relative_to(path) and self.folder not in path.parents
        }
        return sorted(path for path in folders if len(path.parts) > 1 and path.parts[1] not in SYSTEM)[:20]


def _nodes(source: str) -> Iterator[ast.AST]:
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.walk(ast.parse(source))
    return iter(())


def _defaults_in(node: ast.AST, name: str, has_tyro: bool) -> Iterator[ast.expr | None]:
    """One for each declaration. An option with a second name may have been typed under that."""
    if isinstance(node, ast.Call):
        flags = [str(each.value) for each in node.args if isinstance(each, ast.Constant)]
        if f"__{name}" in (flag.replace("-", "_") for flag in flags):
            given = {keyword.arg: keyword.value for keyword in node.keywords}
            yield given.get("default") if len(flags) == 1 else None
    elif isinstance(node, ast.ClassDef) and has_tyro:
        fields = (each for each in node.body if isinstance(each, ast.AnnAssign))
        yield from (each.value for each in fields if ast.unparse(each.target) == name)


def _is_script(program: Path) -> bool:
    with suppress(OSError, ValueError), program.open("rb") as file:
        # An installed package's launcher is not the user's code.
        return file.read(2) == b"#!" and not program.with_name("python").exists()
    return False


def _module_files(root: Path, module: str, in_package: str) -> list[Path]:
    """The files that importing a module may run: its own, and those of the packages above it."""
    parts = [part for part in module.split(".") if part]
    folders = [root.joinpath(*parts[: length + 1]) for length in range(len(parts))]
    files = [path for folder in folders for path in (folder / "__init__.py", Path(f"{folder}.py"))]
    return [*(folder / f"{in_package}.py" for folder in folders[-1:]), *reversed(files)]
