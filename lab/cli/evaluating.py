"""`lab eval`."""

from __future__ import annotations

from typing import Annotated

from cyclopts import Parameter, validators

from engines.settings import MAX_SEED
from lab import evaluating, formatting
from lab.catalog import Catalog
from lab.cli import session
from lab.cli.session import Count, Json, Sets, Task
from lab.errors import LabError
from lab.recipes import load_recipe, parse_assignments

Seed = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=MAX_SEED))]


def eval_(
    target: str,
    /,
    *,
    episodes: Count = None,
    seed: Seed = None,
    sets: Sets = None,
    config: str | None = None,
    task: Task = None,
    as_json: Json = False,
) -> None:
    """Score a checkpoint on fresh episodes. This never changes which run is best.

    Parameters
    ----------
    target
        A run, or a checkpoint's path.
    episodes
        How many. The default is the config's eval.final_episodes.
    seed
        Makes the score repeatable. The default is a new seed each time.
    config
        The config to score under, for a checkpoint that does not carry its own.
    """
    catalog = Catalog(session.workspace())
    checkpoint, recipe, folder = evaluating.locate(catalog, target, task)
    if config:
        recipe = load_recipe(catalog.workspace, config)
    if recipe is None:
        raise LabError(f"{checkpoint.path} does not say what it was trained on; add --config CONFIG")
    result = evaluating.evaluate(
        catalog, checkpoint, recipe, parse_assignments(sets or []), folder, episodes, seed
    )
    rows = [
        [name, formatting.with_interval(value, result["intervals"].get(name))]
        for name, value in result["metrics"].items()
    ]
    heading = f"{checkpoint.path}: {result['episodes']} episodes, seed {result['seed']}, 95% intervals"
    session.answer(result, f"{heading}\n{formatting.table(rows)}", as_json)
