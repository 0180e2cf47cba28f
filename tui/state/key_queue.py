"""Hands keys to the cockpit one at a time, each once the one before it has had its effect.

Textual sends a key to whatever has the focus when it arrives. Of keys that arrive together, the later ones
would miss the dialog that the first opens, or reach the one that it has closed.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from textual import events
from textual.app import App
from textual.command import CommandPalette
from textual.dom import DOMNode

# Keys wait for the workers of this group.
HOLDS_KEYS = "holds keys"
PATIENCE_SECONDS, POLL_SECONDS = 1.0, 0.005
WAYS_OUT = ("escape", "ctrl+c", "ctrl+q")
# A key's effects take a few rounds of messages. The limit is for a stream of others, such as Watch's frames.
MAX_ROUNDS = 8


class KeyQueue:
    def __init__(self, app: App[Any], deliver: Callable[[events.Event], Awaitable[None]]) -> None:
        self._app, self._deliver = app, deliver
        self._keys: deque[events.Key | events.Paste] = deque()
        self._arrived = asyncio.Event()
        self._overdue = False

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, event: events.Key | events.Paste) -> None:
        if self._overdue and isinstance(event, events.Key) and event.key in WAYS_OUT:
            self.clear()
            for worker in self._app.workers:
                if worker.group == HOLDS_KEYS:
                    worker.cancel()  # its thread goes on
        self._keys.append(event)
        self._arrived.set()

    def clear(self) -> None:
        self._keys.clear()

    async def serve(self) -> None:
        while await self._arrived.wait():
            await self.settle()
            if self._keys:
                self._app.call_later(self._deliver, self._keys.popleft())
            if not self._keys:
                self._arrived.clear()

    async def settle(self) -> None:
        """Returns once the keys delivered so far have had their effect."""
        await self._flush_messages()
        while self._held():
            await self._wait_for_workers()
            await self._flush_messages()

    def _held(self) -> bool:
        return any(
            worker.group == HOLDS_KEYS or isinstance(worker.node, CommandPalette)
            for worker in self._app.workers
            if not (worker.is_finished or worker.is_cancelled)
        )

    async def _wait_for_workers(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._held():
            if self._keys and not self._overdue and time.monotonic() > deadline:
                self._overdue = True
                self._app.notify("Your keys wait for the last action; esc drops them")
            await asyncio.sleep(POLL_SECONDS)
        self._overdue = False

    async def _flush_messages(self) -> None:
        """One quiet round is not enough: a handler that is waiting has an empty queue, and more to do."""
        app, quiet = self._app, 0
        for _ in range(MAX_ROUNDS):
            target = app.focused or app.screen
            for node in [*self._with_messages(), *target.ancestors_with_self]:
                await _flush(node)
            quiet = quiet + 1 if target is (app.focused or app.screen) and not self._with_messages() else 0
            if quiet == 2:
                return

    def _with_messages(self) -> list[DOMNode]:
        nodes = [self._app, *self._app.screen.walk_children(DOMNode, with_self=True)]
        return [node for node in nodes if node.message_queue_size]


async def _flush(node: DOMNode) -> None:
    """Waits until the node has handled the messages that it has now, or has been removed."""
    handled = asyncio.get_running_loop().create_future()
    # Not the method itself: Textual inspects a callback, and for a built-in that copies `sys.modules`.
    if node.call_later(lambda: handled.set_result(None)):
        while not handled.done() and node.is_attached:
            await asyncio.wait([handled], timeout=0.05)
