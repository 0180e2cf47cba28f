"""This user's folders, outside any workspace."""

from platformdirs.unix import Unix

# XDG's on a Mac too: queued runs and the host's name are already kept there.
USER_FOLDERS = Unix("lab")
