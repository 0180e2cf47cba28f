async def test_a_campaign_is_started_paused_and_approved_run_by_run(lab, cockpit):
    lab.script()
    async with cockpit() as seat:
        await seat.press("p", "5")
        await seat.sees("queue paused", "n starts one")
        await seat.press("n", "enter")
        await seat.sees("Who proposes")
        await seat.press("enter", "3", "enter")
        await seat.sees("autopilot 1/3", "toy by search")
        await seat.press("g", "p")
        await seat.sees("paused 1/3", "asks before each run")
        await seat.press("p", "escape", "p", "5")
        await seat.sees("proposed lr", "autopilot 1/3 asks", "score by run 0.1")
        await seat.press("d")
        await seat.sees("rejected by the user")
        await seat.until(
            lambda: seat.app.snapshot.campaign.refusals and seat.app.snapshot.campaign.awaiting_approval
        )
        await seat.press("a")
        await seat.sees("autopilot 2/3 asks")
        await seat.press("g")
        await seat.sees("finished 3/3", "unconfirmed")
    assert len(lab.runs()) == 3
