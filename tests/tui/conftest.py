import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from tui.app import Cockpit


class Seat:
    """What a person at the cockpit can do: press keys and read the screen."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def until(self, condition):
        deadline = time.monotonic() + 20
        while not (result := condition()):
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.03)
        return result

    async def sees(self, *words, without=None):
        await self.until(
            lambda: all(word in self.text for word in words) and (without or "\0") not in self.text
        )


@pytest.fixture
def cockpit(lab):
    @asynccontextmanager
    async def opened(size=(160, 44)):
        async with Cockpit(lab.workspace).run_test(size=size, notifications=True) as pilot:
            await pilot.pause()
            yield Seat(pilot)

    return opened
