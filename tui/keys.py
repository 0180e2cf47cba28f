"""The cockpit's keys, declared once for the bindings, the help and the command palette."""

from __future__ import annotations

from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.dom import DOMNode

from tui.text import styled


class Command(NamedTuple):
    key: str
    action: str
    meaning: str


class Hint(NamedTuple):
    """A key that the footer offers."""

    key: str
    label: str
    display: str = ""


SECTIONS = {
    "Starting runs": (
        Command("n", "new", "Start a baseline or an environment"),
        Command("e", "edit", "Clone the selected run into the editor"),
        Command("b", "continue_from('best')", "Warm-start from the task's best"),
        Command("l", "continue_from('latest')", "Warm-start from the task's latest"),
        Command("r", "finish", "Resume a stopped, failed or lost run"),
        Command("p", "pause", "Pause or resume the queue"),
        Command("K", "reorder(-1)", "Move a waiting run up the queue"),
        Command("J", "reorder(1)", "Move a waiting run down the queue"),
    ),
    "Choosing runs": (
        Command("/", "search", "Filter runs; search the log or the labbook"),
        Command("T", "switch_task", "Show the runs of one task, or of all"),
        Command("A", "mark_all", "Mark all the runs that are shown"),
        Command("u", "unmark", "Clear the marks"),
    ),
    "The marked runs, or else the selected": (
        Command("x", "stop", "Stop or cancel them"),
        Command("D", "remove", "Remove them, with their files"),
        Command("#", "tag", "Tag them"),
        Command("R", "rename", "Name a run, or the group of several"),
        Command("m", "note", "Attach a note, which goes in the labbook too"),
    ),
    "In Compare": (
        Command("S", "compare('more_seeds')", "Queue the seeds that would tell"),
        Command("w", "compare('against')", "Compare against time, or steps"),
        Command("g", "compare('reach')", "Set the score to reach"),
    ),
    "A proposal": (
        Command("a", "accept", "Accept the proposal"),
        Command("E", "edit_proposal", "Edit the proposal"),
        Command("d", "reject", "Reject the proposal, with a reason"),
    ),
    "Anywhere": (
        Command("!", "next_error", "Jump to the log's next error"),
        Command("o", "open_entry", "Open the run's labbook entry"),
        Command("M", "note(False)", "Add a note to the labbook alone"),
        Command("z", "enlarge", "Enlarge the focused pane, or restore it"),
        Command("t", "toggle_dark", "Switch between light and dark"),
        Command("?", "help", "Show the keys"),
        Command("q", "quit", "Quit; runs go on"),
    ),
}
COMMANDS = tuple(command for commands in SECTIONS.values() for command in commands)
OTHER_KEYS = {
    "Moving": (
        ("1 2 3 ...", "Open a pane"),
        ("tab, esc", "Next widget; back to the runs"),
        ("ctrl+p", "Command palette"),
    ),
    "Runs": (
        ("space", "Mark or unmark the line"),
        ("enter", "Unfold a group, or go to a run's log"),
        ("s", "Sort by time, score or state"),
        ("*", "marks the best score of a task"),
        ("own, avg", "mark a score that the script reported itself, and"),
        ("", "a training average; the rest are evaluations"),
    ),
    "Table": (
        ("left right, s", "Pick a column; sort by it, reverse, or not"),
        ("+ - 0", "Add a column; hide it; reset the table"),
        ("f", "Fold the seeds of each config, or groups"),
    ),
    "Impact": (
        ("up down, enter", "Pick a ranked setting; any other"),
        ("v", "Explain a metric in place of the score"),
        ("s y", "Log scale for the setting; for the score"),
    ),
    "Log": (
        ("f, home", "Follow the end; go to the top"),
        (", .", "Earlier and later match"),
        ("left right", "Pan a dashboard"),
    ),
    "Chart": (
        ("enter, up down", "Pick the metric"),
        ("left right", "Move the cursor"),
        ("+ - 0", "Zoom in, out, and reset"),
        ("s y w", "Smooth; log scale; against time or steps"),
    ),
    "Override": (
        ("up down, enter", "Pick a key; step through its choices"),
        ("A, B", "Several values in a key make a grid"),
        ("ctrl+f", "Find a key, or add one"),
        ("ctrl+s", "Queue it"),
        ("ctrl+n, ctrl+r", "Nearest valid value; the baseline's"),
        ("ctrl+t, ctrl+o", "Edit as JSON; in $EDITOR"),
        ("ctrl+b", "Start from another baseline"),
    ),
    "Autopilot": (
        ("n, r", "Start a campaign; pick one up again"),
        ("p, x", "Pause it; stop it"),
        ("g", "Ask before each run, or let it go on"),
        ("a, d", "Approve its proposal; reject it, with a reason"),
        ("v", "Show the report, the agent's output or the log"),
        (", .", "In the report, the section before and after"),
        ("left right, enter", "In the chart, pick a trial; go to its run"),
    ),
    "Watch": (("space", "Pause or play"), ("+ -", "Faster; slower"), ("up down", "Watch another run")),
    "Labbook": (("enter", "Go to the entry's run"), ("v", "Show the entry, notes.md or notes.txt")),
}
ALWAYS_OFFERED = {"question_mark": Hint("?", "help"), "q": Hint("q", "quit")}


def bindings(panes: int) -> list[BindingType]:
    return [
        *(Binding(command.key, command.action, show=False) for command in COMMANDS),
        *(Binding(str(place + 1), f"pane({place})", show=False) for place in range(panes)),
        Binding("escape", "back", show=False),
    ]


def help_text(node: DOMNode) -> Text:
    sections = {title: [(one.key, one.meaning) for one in commands] for title, commands in SECTIONS.items()}
    lines = []
    for title, keys in {**sections, **OTHER_KEYS}.items():
        lines += [Text(), styled(node, (title, "bold"))]
        lines += [styled(node, (f"  {key:<16}", "accent bold"), meaning) for key, meaning in keys]
    return Text("\n").join(lines[1:])
