"""Desktop notifications, as escape sequences that the terminal shows. They pass through SSH."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TextIO

from lab import formatting

AUTO, OFF, BELL = "auto", "off", "bell"
# The title also keeps text from being read as one of OSC 9's numbered commands, such as a progress bar.
SEQUENCES = {
    "osc9": "\x1b]9;lab: {}\a",
    "osc777": "\x1b]777;notify;lab;{}\a",
    "osc99": "\x1b]99;;lab: {}\x1b\\",
}
METHODS = (AUTO, *SEQUENCES, BELL, OFF)
# By a word in the terminal's name, or by a variable that it sets, which tmux hands on.
TERMINALS = (
    ("kitty", "KITTY_WINDOW_ID", "osc99"),
    ("iterm", "ITERM_SESSION_ID", "osc9"),
    ("ghostty", "GHOSTTY_RESOURCES_DIR", "osc777"),
    ("wezterm", "WEZTERM_PANE", "osc777"),
    ("foot", "", "osc777"),
    ("rxvt", "", "osc777"),
    ("konsole", "KONSOLE_VERSION", "osc777"),
    ("apple_terminal", "", BELL),
    ("alacritty", "ALACRITTY_WINDOW_ID", BELL),
    ("vscode", "", BELL),
    ("vte", "VTE_VERSION", BELL),
    ("linux", "", BELL),
    ("dumb", "", OFF),
)
MAX_CHARACTERS = 300


def method_for(environment: Mapping[str, str]) -> str:
    if "STY" in environment:  # GNU screen swallows the sequences
        return BELL
    names = " ".join(environment.get(name, "") for name in ("TERM", "TERM_PROGRAM", "LC_TERMINAL")).lower()
    named = [method for word, _, method in TERMINALS if word in names]
    inherited = [method for _, variable, method in TERMINALS if variable in environment]
    return [*named, *inherited, "osc9"][0]


def sequence(text: str, method: str, environment: Mapping[str, str] = os.environ) -> str:
    method = method_for(environment) if method == AUTO else method
    if method not in SEQUENCES:
        return "\a" if method == BELL else ""
    # Some terminals end the text at a semicolon.
    written = SEQUENCES[method].format(formatting.one_line(text).replace(";", ",")[:MAX_CHARACTERS])
    if "TMUX" not in environment:
        return written
    # tmux drops it unless allow-passthrough is on. The bell marks the window in any case.
    return "\x1bPtmux;" + written.replace("\x1b", "\x1b\x1b") + "\x1b\\\a"


def notify(output: TextIO, text: str, method: str) -> None:
    """Writes nothing into a pipe or a file."""
    if output.isatty():
        encoding = output.encoding or "utf-8"
        output.write(sequence(text, method).encode(encoding, "replace").decode(encoding))
        output.flush()
