"""The cockpit's keys, declared once for the bindings, the footer, the help and the command palette."""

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
    footer: str = ""


COMMANDS = (
    Command("n", "new", "Start a baseline or an environment", "new"),
    Command("e", "edit", "Clone the selected run into the editor", "edit"),
    Command("b", "continue_from('best')", "Continue from the task's best", "best"),
    Command("l", "continue_from('latest')", "Continue from the task's latest", "latest"),
    Command("r", "finish", "Resume a stopped, failed or lost run"),
    Command("x", "stop", "Stop or cancel the selected run", "stop"),
    Command("p", "pause", "Pause or resume the queue"),
    Command("K", "reorder(-1)", "Move a waiting run up the queue"),
    Command("J", "reorder(1)", "Move a waiting run down the queue"),
    Command("/", "search", "Filter runs; search the log or the labbook", "search"),
    Command("!", "next_error", "Jump to the log's next error"),
    Command("o", "open_entry", "Open the run's labbook entry"),
    Command("m", "note", "Add a note to the labbook"),
    Command("a", "accept", "Accept the proposal"),
    Command("E", "edit_proposal", "Edit the proposal"),
    Command("d", "reject", "Reject the proposal"),
    Command("z", "enlarge", "Enlarge the focused pane, or restore it"),
    Command("t", "toggle_dark", "Switch between light and dark"),
    Command("?", "help", "Show the keys", "help"),
    Command("q", "quit", "Quit; runs go on", "quit"),
)
OTHER_KEYS = {
    "Moving": (
        ("1 2 3 ...", "Open a pane"),
        ("tab, esc", "Next widget; back to the runs"),
        ("ctrl+p", "Command palette"),
    ),
    "Runs": (
        ("space", "Mark for Compare"),
        ("s", "Sort by time, score or state"),
        ("enter", "Go to its log"),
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
        ("s y", "Smooth; log scale"),
    ),
    "Override": (
        ("up down, enter", "Pick a key; step through its choices"),
        ("ctrl+s", "Queue it"),
        ("ctrl+n, ctrl+r", "Nearest valid value; the baseline's"),
        ("ctrl+t, ctrl+o", "Edit as JSON; in $EDITOR"),
        ("ctrl+b", "Start from another baseline"),
    ),
    "Autopilot": (
        ("n, r", "Start a campaign; pick one up again"),
        ("p, x", "Pause it; stop it"),
        ("g", "Ask before each run, or let it go on"),
        ("a, d", "Approve or reject its proposal"),
        ("v", "Show the agent's output or the campaign's"),
    ),
    "Labbook": (("enter", "Go to the entry's run"), ("v", "Show the entry, notes.md or notes.txt")),
}
ALWAYS_IN_FOOTER = ("/", "?", "q")


def bindings(panes: int) -> list[BindingType]:
    return [
        *(Binding(c.key, c.action, c.footer, show=c.key in ALWAYS_IN_FOOTER) for c in COMMANDS),
        *(Binding(str(place + 1), f"pane({place})", show=False) for place in range(panes)),
        Binding("escape", "back", show=False),
    ]


def run_list_footer() -> list[BindingType]:
    """These work anywhere, but other widgets need the footer's room for their own keys."""
    return [Binding(c.key, f"app.{c.action}", c.footer) for c in COMMANDS if c.footer]


def help_text(node: DOMNode) -> Text:
    sections = {"Anywhere": [(c.key, c.meaning) for c in COMMANDS], **OTHER_KEYS}
    lines = []
    for title, keys in sections.items():
        lines += [Text(), styled(node, (title, "bold"))]
        lines += [styled(node, (f"  {key:<16}", "accent bold"), meaning) for key, meaning in keys]
    return Text("\n").join(lines[1:])
