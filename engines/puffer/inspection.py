"""Jobs that describe an environment for `lab check`, from inside the interpreter that will train on it."""

from __future__ import annotations

import difflib
import inspect
import sys
from typing import Any

from engines.common.loaded_code import loaded_user_files
from engines.puffer import compat
from engines.puffer.constants import is_foreign
from engines.puffer.environments import find_factory, make_env
from engines.runtime import Job, JobError


def defaults(job: Job) -> dict[str, Any]:
    """A foreign environment's own settings."""
    if not compat.has_ocean():
        raise JobError(f"the PufferLib of {sys.executable} is pufferlib-core, which has no environments")
    arguments = compat.default_arguments(job.config["env_name"])
    tables = {name: dict(arguments.get(name, {})) for name in ("train", "vec", "env", "policy", "rnn")}
    return {"tables": tables, "sources": _sources(job.config["env_name"])}


def describe(job: Job) -> dict[str, Any]:
    """Builds the environment with the config's arguments, and counts its agents."""
    name, options = job.config["env_name"], job.config["env"]
    factory, native = find_factory(name)
    parameters = inspect.signature(factory).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        accepted = [*parameters, *(() if native else ("num_envs", "reward_scale"))]
        unknown = {key: difflib.get_close_matches(key, accepted, 1) for key in options if key not in accepted}
        if unknown:
            return {"error": "unknown arguments", "unknown": unknown}
    env = make_env(name, options)
    return {"agents": int(env.num_agents), "sources": _sources(name)}


def _sources(env_name: str) -> list[str]:
    own = loaded_user_files(str(compat.folder()))
    if is_foreign(env_name):
        inis = (compat.folder() / "config").rglob("*.ini")
        own |= {str(ini) for ini in inis if ini.stem == "default" or env_name in ini.read_text().split()}
    return sorted(own)
