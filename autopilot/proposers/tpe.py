"""Optuna's TPE sampler, which proposes near the best of many whole runs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from autopilot.proposers.space import covers, is_choice, rounded
from engines.settings import Key

Values = Mapping[str, Any]


def sample(
    space: Mapping[str, Key], seen: Sequence[tuple[Values, float]], running: Sequence[Values], seed: int
) -> dict[str, Any]:
    """`seen` has the rank of each result, from 0 for the worst to 1."""
    distributions = {name: _distribution(key) for name, key in space.items()}

    def known(values: Values, state: TrialState, rank: float | None) -> FrozenTrial:
        parameters = {
            name: key.search.index(values[name]) if is_choice(key) else values[name]
            for name, key in space.items()
            if name in values and covers(key, values[name])
        }
        used = {name: distributions[name] for name in parameters}
        return create_trial(state=state, params=parameters, distributions=used, value=rank)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=0, multivariate=True, constant_liar=True
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials([known(values, TrialState.COMPLETE, rank) for values, rank in seen])
        study.add_trials([known(values, TrialState.RUNNING, None) for values in running])
        asked = study.ask(distributions).params
    return {
        name: key.search[asked[name]] if is_choice(key) else rounded(key, asked[name])
        for name, key in space.items()
    }


def _distribution(key: Key) -> BaseDistribution:
    if is_choice(key):
        return CategoricalDistribution(range(len(key.search)))  # by index, since a choice may be a list
    low, high = key.search
    return (IntDistribution if key.kind is int else FloatDistribution)(low, high, log=key.log)
