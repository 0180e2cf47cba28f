"""Whether a run's record has the shape that its readers count on. Damage can still be valid JSON."""

from __future__ import annotations

from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from engines.scores import Objective
from lab.store.run import STATES, Run

RESUME_KEYS = {"run", "checkpoint", "step", "score", "restores", "loses"}
ALERT_KEYS = {"name", "message", "remedy"}


def is_sound(record: dict[str, Any]) -> bool:
    """May also raise, as any reader of such a record would."""
    evaluation, objective, resume, git = map(record.get, ("eval", "objective", "resume", "git"))
    return (
        record["state"] in STATES
        and _types_fit(tuple(record), tuple(map(type, record.values())))
        and (not evaluation or _is_evaluation(evaluation))
        and (not objective or _is_objective(objective))
        and (not resume or resume.keys() >= RESUME_KEYS)
        and (not git or git.keys() >= {"commit", "dirty"})
        and all(alert.keys() >= ALERT_KEYS for alert in record.get("alerts", ()))
        and all(len(change) == 2 for change in record.get("changes", {}).values())
    )


def _is_evaluation(evaluation: dict[str, Any]) -> bool:
    return "source" in evaluation and type(evaluation["metrics"]) is type(evaluation["intervals"]) is dict


def _is_objective(objective: dict[str, Any]) -> bool:
    return objective.keys() <= Objective.__dataclass_fields__.keys() and type(objective["metric"]) is str


@cache  # records come in a few shapes, however many there are
def _types_fit(names: tuple[str, ...], types: tuple[type, ...]) -> bool:
    allowed = _allowed_types()
    return all(name not in allowed or kind in allowed[name] for name, kind in zip(names, types, strict=True))


@cache
def _allowed_types() -> dict[str, set[type]]:
    allowed = {}
    for name, hint in get_type_hints(Run).items():
        kinds = {get_origin(one) or one for one in (get_args(hint) if type(hint) is UnionType else [hint])}
        allowed[name] = kinds | {float} if int in kinds else kinds
    del allowed["dir"]
    return allowed
