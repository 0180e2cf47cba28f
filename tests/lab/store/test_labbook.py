import pytest

from lab.cli.labbook import labbook_
from lab.scheduling import control
from lab.store import labbook

FIRST, SECOND = "- 2025-01-01T00:00:00Z | first | a", "- 2025-01-02T00:00:00Z | second | b"


@pytest.mark.parametrize(
    "data",
    [
        f"\x1b[32m{FIRST}\x1b[0m\n\x1b[1;31m{SECOND}\x1b(B\x1b[m\n".encode(),
        f"{labbook.HEADING}- \x1b[2m{FIRST[2:22]}\x1b[0m{FIRST[22:]}\n\x07{SECOND}\n".encode(),
        labbook.HEADING.encode("utf-16") + f"\x1b[32m{FIRST}\x1b[0m\n{SECOND}\n".encode(),
    ],
    ids=["wrapped", "inside", "added to UTF-16"],
)
def test_entries_in_colour_are_entries(lab, data):
    control.prepare(lab.workspace)
    lab.workspace.labbook.write_bytes(data)
    assert labbook.read(lab.workspace) == [
        labbook.Entry("2025-01-01T00:00:00Z", "first", "a"),
        labbook.Entry("2025-01-02T00:00:00Z", "second", "b"),
    ]


@pytest.mark.parametrize("heading", ["", labbook.HEADING])
@pytest.mark.parametrize("text", ["# Never raise gamma", "- 1 Jan 2025 | tried | a\nand more"])
def test_text_above_the_first_entry_is_kept(lab, capsys, heading, text):
    control.prepare(lab.workspace)
    lab.workspace.labbook.write_text(f"{heading}{text}\n{SECOND}\n")
    opening, entry = labbook.read(lab.workspace)
    assert (opening.time, opening.details, entry.action) == ("", text, "second")
    labbook_()
    assert f"  > {text.splitlines()[0]}\n" in capsys.readouterr().out
