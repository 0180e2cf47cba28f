"""`make run`: trains the first of the starter baselines that can run on this machine."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from lab.config.recipes import starters

LAB = str(Path(sys.executable).with_name("lab"))


def main() -> None:
    for name in starters():
        checked = subprocess.run([LAB, "check", name, "--json"], capture_output=True, text=True)
        if checked.returncode == 0:
            os.execv(LAB, [LAB, "run", name])
        problems = json.loads(checked.stdout or "{}").get("problems", ())
        errors = [problem["message"] for problem in problems if problem["level"] == "error"]
        print(f"{name} cannot run here: {'; '.join(errors) or checked.stderr.strip()}", flush=True)
    sys.exit(f"No starter baseline can run here; `{LAB} doctor` says what to mend.")


if __name__ == "__main__":
    main()
