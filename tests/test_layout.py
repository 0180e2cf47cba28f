"""What the import rules cannot see."""

import re
from pathlib import Path

import grimp
import pytest

from engines import registry
from engines.puffer.envs import NATIVE

ROOT = Path(__file__).parents[1]


def test_the_lab_names_no_engine_or_game():
    # "command" is also a plain word.
    names = re.compile("|".join([*{*registry.names()} - {"command"}, *NATIVE, "comprl"]), re.IGNORECASE)
    files = [path for package in ("autopilot", "lab", "tui") for path in (ROOT / package).rglob("*.py")]
    assert len(files) > 100
    assert [path.name for path in files if names.search(path.read_text())] == []


@pytest.mark.parametrize(
    "baseline",
    ["drone_quick", "hockey_ppo", "td3_quick", "dreamer_quick", "hockey_champion", "mlx_ppo_cartpole"],
)
def test_a_campaign_fingerprints_all_of_ours_that_its_jobs_import(lab, baseline):
    config, graph = lab.resolve(baseline, any_host=True), grimp.build_graph("engines", cache_dir=None)
    env_name = config.engine.settings.env_name
    entries = [
        config.engine.job_module,
        *([f"{NATIVE[env_name]}.env"] if config.engine.name == "puffer" else []),
    ]
    imported = {module for entry in entries for module in graph.find_upstream_modules(entry)}
    files = {ROOT / f"{module.replace('.', '/')}.py" for module in imported}
    assert len(files) > 20
    assert {path for path in files if path.exists()} - set(config.engine.sources(config.host)) == set()


def test_another_package_adds_a_command(lab, monkeypatch):
    lab.write(
        "site/greeter.py",
        'def greet(name: str, *, loud: bool = False):\n    """Say hello."""\n    print(name, loud)',
    )
    lab.write("site/greeter-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1")
    lab.write(
        "site/greeter-1.dist-info/entry_points.txt",
        "[lab.commands]\ngreet = greeter:greet\nls = greeter:greet",
    )
    monkeypatch.setenv("PYTHONPATH", str(lab.folder / "site"))
    assert lab("greet", "all", "--loud").stdout == "all True\n"
    assert lab("--help").stdout.count("Say hello.") == 1
    assert lab("__complete", "lab gre").stdout == "greet\n"
