"""The manual's pages, and a shell like its reader's."""

import os
import re
from pathlib import Path

from support import LAB

from lab.store.workspace import Workspace

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def as_a_reader(lab, monkeypatch):
    """With `lab` on the PATH, and the workspace that it makes by itself."""
    lab.workspace = Workspace(lab.folder / "workspace")
    monkeypatch.delenv("LAB_WORKSPACE")
    monkeypatch.setenv("PATH", f"{Path(LAB).parent}{os.pathsep}{os.environ['PATH']}")
