"""This user's folders, outside any workspace."""

from platformdirs.unix import Unix

# XDG paths on macOS too, because existing installs keep queued runs and the host's name there.
USER_FOLDERS = Unix("lab")
