from support import record_run

from lab.store import labbook


async def test_the_labbook_is_live_searchable_and_linked_to_runs(lab, cockpit):
    older = record_run(lab, lab.script(), log=b"the older log\n")
    record_run(lab)
    (older.dir / "notes.txt").write_text("why this run [/exists]")
    lab.workspace.notes.write_text("a lasting lesson")
    labbook.append(lab.workspace, "run finished", f"Run {older.id} went well")
    async with cockpit() as seat:
        await seat.press("4")
        await seat.sees("1 entries", "why this run [/exists]")
        labbook.add_note(lab.workspace, "from outside")
        await seat.sees("from outside")
        await seat.press("m", *"[red]mine", "enter")
        await seat.sees("3 entries", "[red]mine")
        await seat.press("v")
        await seat.sees("a lasting lesson")
        await seat.press("/", *"well", "enter")
        await seat.sees("1 entries /well")
        await seat.press("enter")
        await seat.sees("the older log")
        await seat.press("o")
        await seat.sees("3 entries")
        assert older.id in seat.app.pane.rows.current.observation
