"""Stable-Baselines3's tests on the MLX library: `python benchmarks/sb3_suite.py FOLDER [test_run ...]`

FOLDER is a checkout or an unpacked source archive of Stable-Baselines3. Its test files are copied, the
package's name is swapped, and nothing else in them changes. Two files need pandas, and one test moviepy.
The one test marked `expensive`, which saves a model of several gigabytes, is left out. MLX_DISABLE_COMPILE=1
spares the time that kernels take to build.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
TOPICS = (
    "run callbacks predict spaces vec_envs vec_normalize vec_monitor monitor deterministic buffers "
    "env_checker envs save_load gae dict_env"
)
CAUSES_SHOWN = 25


def run_file(source: Path) -> list[tuple[str, str]]:
    """Each test's outcome, and the cause if it did not pass."""
    with tempfile.TemporaryDirectory() as folder:
        swapped = re.sub(r"\bstable_baselines3\b", "engines.mlx_baselines", source.read_text())
        Path(folder, source.name).write_text(swapped)
        Path(folder, "pytest.ini").write_text("[pytest]\nmarkers = expensive\n")
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        options = ["-m", "not expensive", "--tb=line", "--junitxml=report.xml", f"--basetemp={folder}/tmp"]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", source.name, *options],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": paths},
            capture_output=True,
        )
        report = Path(folder, "report.xml")
        if not report.exists():
            return [("uncollected", f"pytest ended with status {done.returncode} and no report")]
        return [outcome_of(case) for case in ElementTree.parse(report).iter("testcase")]


def outcome_of(case: ElementTree.Element) -> tuple[str, str]:
    for child in case:
        message = child.get("message", "")
        if message == "collection failure":
            return "uncollected", (child.text or "").strip().splitlines()[-1].removeprefix("E").strip()
        if child.tag == "skipped":
            return "skipped", ""
        if child.tag in ("failure", "error"):
            first_line = message.partition("\n")[0]
            return "failed", f"{case.get('name', '').partition('[')[0]}: {first_line}"
    return "passed", ""


def summary(name: str, counts: Counter[str]) -> str:
    ran = counts["passed"] + counts["failed"]
    line = f"{name:20}{counts['passed']:4} / {ran:<4} {counts['failed']} failed, {counts['skipped']} skipped"
    return line + (f", files not collected: {counts['uncollected']}" if counts["uncollected"] else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="*", default=[f"test_{topic}" for topic in TOPICS.split()])
    arguments = parser.parse_args()
    sources = [arguments.folder / "tests" / f"{Path(name).stem}.py" for name in arguments.files]
    if missing := [source for source in sources if not source.is_file()]:
        parser.error(
            f"{missing[0]} does not exist; name a checkout of Stable-Baselines3, and files in its tests"
        )
    total: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    for source in sources:
        results = run_file(source)
        total += (counts := Counter(outcome for outcome, _ in results))
        causes.update(cause[:160] for _, cause in results if cause)
        print(summary(source.stem, counts), flush=True)
    print(summary("total", total))
    for cause, count in causes.most_common(CAUSES_SHOWN):
        print(f"{count:4}  {cause}")


if __name__ == "__main__":
    main()
