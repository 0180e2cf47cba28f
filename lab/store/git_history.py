"""Git, and the records that it takes away: switching branch deletes what was committed on the other one."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from engines.util.files import write_text
from lab.store import labbook
from lab.store.run import Run
from lab.store.workspace import Workspace

# What `git.commit` commits of a run.
RECORDS = (
    "run.json",
    "config.json",
    "labels.json",
    "recipe.json",
    "override.json",
    "config_diff.json",
    "summary.json",
    "trainer_summary.json",
    "notes.txt",
    "train.log",
)
IGNORE = ".gitignore"


def git(
    folder: Path | str, *arguments: str, given: bytes = b"", **variables: str
) -> subprocess.CompletedProcess[bytes]:
    """For commands that leave the repository alone. One that writes to it must never be killed."""
    command = ["git", "-C", str(folder), *arguments]
    try:
        quiet = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", **variables}
        return subprocess.run(command, input=given, capture_output=True, timeout=30, env=quiet)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, b"", str(error).encode())


def bring_back(run: Run) -> bool:
    """Restores an ended run's files from the branch that has them. `run` is from its spare record."""
    if run.active or (run.dir / "run.json").exists():
        return False
    # Without --date-order, a commit may come before its child of the same second.
    newest = ("log", "--all", "--reflog", "--date-order", "-1", "--format=%H", "--diff-filter=AM", "--", ".")
    if not (commit := git(run.dir, *newest).stdout.decode().strip()):
        return False
    with suppress(OSError):
        _check_out_missing(run.dir, commit)
        workspace = Workspace(run.dir.parents[1])
        journal = workspace.labbook.relative_to(workspace.root)
        labbook.keep_from_elsewhere(workspace, git(workspace.root, "show", f"{commit}:./{journal}").stdout)
        run.write(run.dir / "run.json")
        return True
    return False


def _check_out_missing(folder: Path, commit: str) -> None:
    """All but `run.json`, through an index of its own. The user may have committed more than the records."""
    with tempfile.TemporaryDirectory() as scratch:
        index = f"{scratch}/index"
        git(folder, "read-tree", commit, GIT_INDEX_FILE=index)
        names = os.fsdecode(git(folder, "ls-files", "-z", GIT_INDEX_FILE=index).stdout).split("\0")[:-1]
        # Git would refuse to switch back over untracked files, but it replaces ignored ones.
        patterns = (re.sub(r"[*?[\\ ]", r"\\\g<0>", name) for name in (IGNORE, *names))
        write_text(folder / IGNORE, "".join(f"/{pattern}\n" for pattern in patterns))
        missing = (name for name in names if name != "run.json" and not os.path.lexists(folder / name))
        given = b"".join(os.fsencode(name) + b"\0" for name in missing)
        written = git(folder, "checkout-index", "-z", "--stdin", given=given, GIT_INDEX_FILE=index)
        if written.returncode or not names:
            raise OSError(f"git could not restore {folder}")


def ignore(folder: Path, pattern: str = "*") -> None:
    """Keeps files of the lab's own out of `git add --all`, and so out of a switch of branch."""
    if not (folder / IGNORE).exists():
        (folder / IGNORE).write_text(f"{pattern}\n")


def protect(run: Run) -> None:
    """After a change to records that were brought back, git must no longer replace them unasked."""
    (run.dir / IGNORE).unlink(missing_ok=True)
