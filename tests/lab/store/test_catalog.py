"""Work grows with what was asked for, and the index never gives a wrong answer."""

import shutil

import pytest
from support import record_run

from lab.config.recipes import load_recipe
from lab.config.resolve import resolve
from lab.errors import LabError
from lab.lifecycle import finalize
from lab.scheduling import control
from lab.scheduling.submit import prepare_submission, submit
from lab.store import catalog, run_index
from lab.store.catalog import Catalog


@pytest.fixture
def reads(lab, monkeypatch):
    """The records that are read in a workspace of 100 runs, once it has been looked at."""
    run = record_run(lab, lab.script(), score=0)
    for number in range(1, 100):
        run.dir, run.name = lab.workspace.runs / f"copy{number:02}", f"n{number}"
        run.eval["metrics"]["score"] = 100 if number == 40 else number
        shutil.copytree(next(lab.workspace.runs.glob("2*")), run.dir)
        run.save()
    assert len(Catalog(lab.workspace).entries) == 100
    read, read_run = [], catalog.read_run
    monkeypatch.setattr(catalog, "read_run", lambda folder: read.append(folder.name) or read_run(folder))
    return read


def test_one_run_is_found_by_reading_one_record(lab, reads):
    names = {"copy07": "copy07", "n8": "copy08", "best": "copy40", "latest": "copy99", "y55": "copy55"}
    assert [control.open_run(lab.workspace, name).id for name in names] == reads == list(names.values())


def test_the_id_of_a_removed_run_never_means_its_neighbour(lab):
    run = record_run(lab, lab.script())
    run.dir.rename(run.dir.with_name(f"{run.id}-2"))
    assert Catalog(lab.workspace).find(run.id[5:]).id == f"{run.id}-2"
    with pytest.raises(LabError, match="no run in"):
        Catalog(lab.workspace).find(run.id)


def test_a_run_begins_and_ends_without_reading_the_others(lab, reads):
    control.set_paused(lab.workspace, True)
    config = resolve(lab.workspace, load_recipe(lab.workspace, "toy"))
    run = submit(lab.workspace, prepare_submission(control.open_catalog(lab.workspace), config))
    run.eval = {"source": "evaluation", "metrics": {"score": 101}, "intervals": {}}
    finalize.close(lab.workspace, run, "finished")
    assert "highest of its task" in run.log.read_text()
    assert len(reads) <= 3


def test_a_change_behind_the_index_is_seen(lab, reads):
    def best():
        return Catalog(lab.workspace).find("best").id

    record = lab.workspace.runs / "copy03" / "run.json"
    record.write_text(record.read_text().replace('"score": 3\n', '"score": 300\n'))
    assert best() == "copy03"
    shutil.rmtree(record.parent)
    assert best() == "copy40"
    for damage in (b"", b"\x91\x01", b"\xff" * 9):
        run_index._file(lab.workspace, run_index.Entry.__struct_fields__).write_bytes(damage)
        assert best() == "copy40"
