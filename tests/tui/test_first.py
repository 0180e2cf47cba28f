from support import SLOW

from tui.app import Cockpit


async def test_the_cockpit_shows_a_run_its_log_and_gauges(lab):
    run = lab.training(lab.queue(lab.script(), SLOW))
    async with Cockpit(lab.workspace).run_test(size=(120, 40)) as pilot:
        await pilot.pause(1.5)
        screen = "\n".join(strip.text for strip in pilot.app.screen._compositor.render_strips())
    assert run.id[11:] in screen
    assert '"score": 0.1' in screen
    assert "CPU run" in screen
