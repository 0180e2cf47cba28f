"""The `lab` command. Subcommands load by name, so each pays only for its own imports."""

from __future__ import annotations

import errno
import gc
import os
import shutil
import sys
from functools import cache

from cyclopts import App, CycloptsError, Group, Parameter

from engines.util.files import to_json
from lab.cli import common
from lab.cli.workspace_flag import current_workspace, take_workspace
from lab.config.commands import as_config
from lab.config.recipes import baselines, starters
from lab.errors import BAD_INPUT, FAILED, INTERRUPTED, LabError
from lab.formatting import plain

REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "make room, as with `lab gc`"),
    **dict.fromkeys((errno.EACCES, errno.EROFS), "check the permissions, or choose a workspace with -w"),
}
GROUPS = {
    "Train": {
        "run": "lab.cli.run:run",
        "resume": "lab.cli.run:resume",
        "rerun": "lab.cli.run:rerun",
        "stop": "lab.cli.runs:stop",
        "queue": "lab.cli.runs:queue_",
    },
    "Follow runs": {
        "tui": "tui.cli:tui",
        "ls": "lab.cli.ls:ls",
        "show": "lab.cli.runs:show",
        "logs": "lab.cli.runs:logs",
        "wait": "lab.cli.runs:wait",
    },
    "Compare results": {
        "compare": "lab.cli.compare:compare",
        "impact": "lab.cli.impact:impact",
        "diff": "lab.cli.compare:diff",
    },
    "Tune overnight": {
        "autopilot": "autopilot.commands:autopilot",
        "campaign": "autopilot.commands:campaign",
    },
    "Use a policy": {
        "eval": "lab.cli.evaluate:eval_",
        "watch": "lab.cli.evaluate:watch",
        "export": "lab.cli.export:export",
    },
    "Write configs": {
        "configs": "lab.cli.configs:configs",
        "check": "lab.cli.configs:check",
        "schema": "lab.cli.configs:schema",
        "probe": "autopilot.commands:probe",
    },
    "Work with a coding agent": {
        "init": "autopilot.commands:init",
        "brief": "autopilot.commands:brief",
        "reject": "lab.cli.reject:reject",
    },
    "Keep records": {
        "note": "lab.cli.labbook:note",
        "labbook": "lab.cli.labbook:labbook_",
        "tag": "lab.cli.labels:tag",
        "rm": "lab.cli.remove:rm",
        "gc": "lab.cli.remove:gc",
    },
    "Set up": {
        "doctor": "lab.cli.doctor:doctor",
        "completion": "lab.cli.completion:completion",
    },
}
ADDED = "From installed packages"
# Programs may still use these. Help and completion leave them out.
EARLIER_NAMES = {"journal": "labbook"}
BUILT_IN = {name: target for commands in GROUPS.values() for name, target in commands.items()}
TAKES_CONFIG = ("run", "check", "configs", "schema", "autopilot", "brief", "probe")
HELP = """A cockpit for a reinforcement-learning lab.

Train a shipped baseline, your own environment or your own script:

    lab run {starter}
    lab run maze.py:Maze --for 5m
    lab run -- python train.py --lr 3e-4

`lab COMMAND --help` has examples. Every command takes `-w DIR` to name the workspace.
"""


def _version() -> str:
    from importlib.metadata import version

    return version("lab-cockpit")


@cache
def all_commands() -> dict[str, str]:
    """The lab's own, then those that other packages register. Each is `module:function`."""
    from importlib.metadata import entry_points

    added = {entry.name: entry.value for entry in entry_points(group="lab.commands")}
    return BUILT_IN | {name: added[name] for name in sorted(added) if name not in BUILT_IN}


def _is_command(arguments: list[str]) -> bool:
    # Reading entry points is slow, so built-in commands skip it.
    return bool(arguments) and (arguments[0] in BUILT_IN or arguments[0] in all_commands())


def build_app(arguments: list[str]) -> App:
    app = App(
        name="lab",
        help=HELP.format(starter=starters()[0]),
        version=_version,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    # Help lists every command with its summary, which means importing them all.
    listing = not _is_command(arguments)
    commands = BUILT_IN if arguments and arguments[0] in BUILT_IN else all_commands()
    groups = {title: Group(title, sort_key=place) for place, title in enumerate([*GROUPS, ADDED])}
    titles = {name: title for title, names in GROUPS.items() for name in names}
    for position, (name, target) in enumerate(commands.items()):
        group = groups[titles.get(name, ADDED)]
        app.command(common.load(target) if listing else target, name=name, group=group, sort_key=position)
    app["--help"].group = app["--version"].group = groups["Set up"]
    return app


def _fold_command(arguments: list[str]) -> list[str]:
    """Makes one CONFIG argument of the words after `--`."""
    if "--" not in arguments or arguments[0] not in TAKES_CONFIG:
        return arguments
    place = arguments.index("--") + 1
    words = arguments[place:]
    if len(words) == 1 and " " in words[0] and _is_program(words[0].partition(" ")[0]):
        raise LabError(f"the command is one word; leave its quotes off, as in -- {words[0]}")
    # `--` may also just end the flags, before a config whose name begins with a dash.
    if len(words) == 1 and not words[0].endswith(".py") and not _is_program(words[0]):
        return arguments
    return [*arguments[:place], as_config(words)]


def _is_program(word: str) -> bool:
    is_config = word.endswith((".toml", ".json")) or word in baselines(current_workspace())
    return not is_config and shutil.which(word) is not None


def main() -> int:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    arguments = sys.argv[1:]
    try:
        if arguments[:1] == ["__complete"]:
            return int(common.load("lab.cli.completion:complete")(" ".join(arguments[1:])))
        arguments = take_workspace(arguments)
        arguments = _fold_command([EARLIER_NAMES.get(word, word) for word in arguments[:1]] + arguments[1:])
        code = build_app(arguments)(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
        gc.freeze()  # skips a full collection at exit
        return int(code or 0)
    except CycloptsError as error:
        return _fail(arguments, f"{error} {_usage_hint(arguments)}", BAD_INPUT)
    except LabError as error:
        return _fail(arguments, str(error), error.exit_code)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return INTERRUPTED
    except OSError as error:
        remedy = REMEDIES.get(error.errno or 0, "`lab doctor` checks the workspace's file system")
        return _fail(arguments, f"{error}; {remedy}", FAILED)


def _usage_hint(arguments: list[str]) -> str:
    command = f"lab {arguments[0]}" if _is_command(arguments) else "lab"
    names_a_script = "--" not in arguments and any(word.endswith(".py") for word in arguments)
    if names_a_script and arguments[0] in TAKES_CONFIG:
        return f"A command goes after --, as in `{command} -- python train.py`."
    return f"See `{command} --help`."


def _fail(arguments: list[str], message: str, code: int) -> int:
    print(f"lab: {plain(message)}", file=sys.stderr)
    if "--json" in arguments:
        print(to_json({"ok": False, "error": message}))
    return code
