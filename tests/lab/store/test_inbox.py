import pytest

from lab.errors import LabError
from lab.store import inbox, rejections

FIRST, SECOND = '{"train": {"lr": 1}}', '{"train": {"lr": 2}}'


@pytest.fixture
def workspace(lab):
    lab.workspace.create()
    lab.workspace.inbox.write_text(FIRST)
    lab.workspace.inbox_notes.write_text("first idea\n")
    return lab.workspace


def test_notes_leave_with_their_proposal_only_once_it_is_queued(workspace):
    with pytest.raises(LabError), inbox.taking(workspace, FIRST):
        raise LabError("no room")
    assert inbox.staged_notes(workspace) == "first idea"
    with inbox.taking(workspace, FIRST):
        pass
    assert not workspace.inbox.exists() and not workspace.inbox_notes.exists()


def test_notes_that_were_rewritten_stay(workspace):
    with inbox.taking(workspace, FIRST):
        workspace.inbox_notes.write_text("second idea")
    assert not workspace.inbox.exists() and inbox.staged_notes(workspace) == "second idea"


def test_a_newer_proposal_keeps_its_notes(workspace):
    with inbox.taking(workspace, SECOND):
        pass
    inbox.reject(workspace, SECOND, "too high")
    assert (inbox.staged_text(workspace), inbox.staged_notes(workspace)) == (FIRST, "first idea")
    assert [(one.proposal, one.notes) for one in rejections.read(workspace)] == [(SECOND, "")]


def test_a_rejected_proposal_is_kept_with_its_notes(workspace):
    inbox.reject(workspace, FIRST, "tried that")
    kept = sorted(workspace.inbox.parent.glob("rejected/*"))
    assert [path.read_text().strip() for path in kept] == [FIRST, "first idea"]
    assert not workspace.inbox.exists() and not workspace.inbox_notes.exists()
    with pytest.raises(LabError, match="has left the inbox"):
        inbox.reject(workspace, FIRST, "again")
    assert [one.reason for one in rejections.read(workspace)] == ["tried that"]
