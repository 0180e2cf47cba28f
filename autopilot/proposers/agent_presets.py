"""What `--agent` means: a preset's name, or a command line."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from lab.errors import LabError

# Each may write in its own folder and nowhere else, and can run no command outside a sandbox.
PRESETS = {
    "codex": (
        "codex exec --sandbox workspace-write --skip-git-repo-check"
        " -c sandbox_workspace_write.exclude_slash_tmp=true"
        " -c sandbox_workspace_write.exclude_tmpdir_env_var=true -"
    ),
    "claude": "claude -p --permission-mode dontAsk --allowedTools 'Edit(./**)' --output-format json",
}
AGENT_OUTPUT_FILES = ("next_config.json", "notes.txt", "notes.md")


def agent_command(agent: str) -> list[str]:
    try:
        words = shlex.split(PRESETS.get(agent, agent))
    except ValueError as error:
        raise LabError(f"--agent {agent}: {error}; quote it as you would in a shell") from None
    # The agent starts in a scratch folder, where a script named from here would not be found.
    words = [str(Path(word).absolute()) if _is_local_file(word) else word for word in words]
    if not words or shutil.which(words[0]) is None:
        raise LabError(
            f"--agent {agent}: no such program; install it, or give {', '.join(PRESETS)} or a command"
        )
    return words


def _is_local_file(word: str) -> bool:
    try:
        return word not in AGENT_OUTPUT_FILES and Path(word).is_file()
    except OSError:
        return False  # an inline script, too long for a file's name
