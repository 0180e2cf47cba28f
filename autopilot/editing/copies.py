"""The copies of the project's files in an agent's scratch folder, and what the agent made of them."""

from __future__ import annotations

import os
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from autopilot.editing import patches
from autopilot.editing.patches import Files
from autopilot.proposals import ProposalValidator
from lab.config.editable import KEY, unfit
from lab.snapshots.store import MAX_FILE_BYTES, CodeStore

CODE, CONTEXT = "code", "context"
CONTEXT_FILES, CONTEXT_BYTES, LISTED_PROBLEMS = 200, 2_000_000, 12


class Copies:
    """`code/` has the editable files as the leader runs them, and `context/` the baseline's other files."""

    def __init__(self, validator: ProposalValidator) -> None:
        self.validator, self.campaign = validator, validator.campaign
        self.baseline = patches.baseline_files(validator) if validator.baseline.values[KEY] else {}
        self.patch = self.campaign.ledger.leader().patch

    @cached_property
    def start(self) -> Files:
        return {**self.baseline, **(patches.edits_of(self.campaign, self.patch) if self.patch else {})}

    @cached_property
    def context(self) -> Files:
        """The nearest to the editable files come first. A snapshot holds no secrets to leak."""
        if not self.baseline:
            return {}
        store, code = CodeStore(self.validator.workspace), patches.baseline_code(self.validator)
        beside = {Path(name).parent for name in self.baseline}
        names = code.files.keys() - code.unkept.keys() - {*code.uncounted, *self.baseline}
        inside = (path for path in map(Path, names) if not path.is_absolute() and path.parts[0] != os.pardir)
        inside = (path for path in inside if not patches.is_litter(path))
        nearest = sorted(inside, key=lambda path: (path.parent not in beside, len(path.parts), path))
        found, room = {}, CONTEXT_BYTES
        for name in map(str, nearest[:CONTEXT_FILES]):
            if len(content := store.read(name, code.files[name])) <= room:
                found[name], room = content, room - len(content)
        return found

    def lay_out(self, scratch: Path) -> None:
        patches.write_files(scratch / CODE, self.start)
        patches.write_files(scratch / CONTEXT, self.context)
        for name in self.context:
            (scratch / CONTEXT / name).chmod(0o444)

    def collect(self, scratch: Path) -> tuple[Files, list[str]]:
        """The editable files as the agent left them, and why its changes cannot be taken."""
        found, problems = dict(self.start), []
        allowed = f"only {', '.join(f'{CODE}/{name}' for name in self.baseline)} may change"
        allowed = allowed if self.baseline else "this campaign has no editable files"
        for folder, laid_out in ((CODE, self.start), (CONTEXT, self.context)):
            present = dict(_files_under(scratch / folder))
            for name in sorted({*present, *laid_out}):
                shown, content = os.path.normpath(f"{folder}/{name}"), present.get(name)
                if name not in present:
                    problems.append(f"{shown} was deleted; {allowed}, and no file may go")
                elif content is None:
                    problems.append(f"{shown} is a link, or no readable file; write the text itself")
                elif name not in laid_out:
                    problems.append(f"{shown} was added; {allowed}")
                elif folder == CONTEXT:
                    problems += [f"{shown} was changed; {allowed}"] * (content != laid_out[name])
                else:
                    found[name] = _saved_like(self.baseline[name], content)
                    if found[name] != laid_out[name] and (fault := self._fault(name, found[name])):
                        problems.append(f"{shown} {fault}")
        # These three are the agent's answer, whatever the project calls its files.
        for name in sorted(self.baseline.keys() - {"next_config.json", "notes.txt", "notes.md"}):
            if os.path.lexists(scratch / name) and Path(name).parts[0] not in (CODE, CONTEXT):
                problems.append(f"{name} is in the wrong folder; edit {CODE}/{name}")
        more = len(problems) - LISTED_PROBLEMS
        return found, problems[:LISTED_PROBLEMS] + [f"and {more} more such files"] * (more > 0)

    def edits_in(self, files: Files) -> Files:
        return {name: content for name, content in files.items() if content != self.baseline[name]}

    def _fault(self, name: str, content: bytes) -> str | None:
        if fault := unfit(name, content):
            return fault
        # The script's own Python may be newer than ours, and its syntax beyond us.
        if name.endswith(".py") and not _syntax_error(name, self.baseline[name]):
            return _syntax_error(name, content)
        return None


def _files_under(folder: Path, inner: Path = Path()) -> Iterator[tuple[str, bytes | None]]:
    """Links are not followed. They have no content, and nor has a pipe, which would block its reader."""
    path = folder / inner
    if patches.is_litter(inner) or not os.path.lexists(path):
        return
    if path.is_symlink() or not os.access(path, os.R_OK) or not (path.is_dir() or path.is_file()):
        yield str(inner), None
    elif path.is_dir():
        for entry in path.iterdir():
            yield from _files_under(folder, inner / entry.name)
    else:
        with path.open("rb") as file:
            yield str(inner), file.read(MAX_FILE_BYTES + 1)


def _saved_like(original: bytes, edited: bytes) -> bytes:
    """With the original's BOM and line ends, which an editor changes without being asked."""
    edited = BOM_UTF8 * original.startswith(BOM_UTF8) + edited.removeprefix(BOM_UTF8)
    unix, windows = edited.replace(b"\r\n", b"\n"), original.count(b"\r\n")
    if not windows:
        return unix
    if windows == original.count(b"\n"):
        return unix.replace(b"\n", b"\r\n")
    return original if unix == original.replace(b"\r\n", b"\n") else edited


def _syntax_error(name: str, content: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(content, name, "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"does not compile: {error.msg} (line {error.lineno})"
    except (MemoryError, RecursionError, ValueError) as error:
        return f"does not compile: {error or type(error).__name__}"
    return None
