import runpy
from pathlib import Path

from engines import registry
from engines.settings import declaration

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "reference.py"))


def test_the_config_reference_is_up_to_date():
    is_current = GENERATOR["PAGE"].read_text(encoding="utf-8") == GENERATOR["render"]()
    assert is_current, "docs/reference.md is stale; rewrite it with `python docs/reference.py`"


def test_it_has_every_key_and_no_row_twice():
    page = GENERATOR["render"]()
    common, *sections = page.split("\n## ")[1:]
    for name, section in zip(registry.names(), sections, strict=True):
        for key in declaration(registry.load(name).model({})).keys:
            assert f"`{key}`" in common + section
    rows = [line for line in page.splitlines() if line.startswith("| `")]
    assert len(rows) == len(set(rows))
