"""Tells an ntfy topic how the tournament goes. A notice that cannot be sent costs nothing else."""

from __future__ import annotations

import threading
import urllib.request

PUBLIC_SERVER = "https://ntfy.sh"
TIMEOUT_SECONDS = 5.0


def topic_url(topic: str) -> str:
    return topic if "://" in topic else f"{PUBLIC_SERVER}/{topic}"


class Notices:
    def __init__(self, topic: str | None) -> None:
        self._url = topic and topic_url(topic)
        self._sending: list[threading.Thread] = []

    def send(self, text: str) -> None:
        if self._url:
            self._sending = [thread for thread in self._sending if thread.is_alive()]
            self._sending.append(threading.Thread(target=_post, args=(self._url, text), daemon=True))
            self._sending[-1].start()

    def flush(self) -> None:
        for thread in self._sending:
            thread.join(TIMEOUT_SECONDS)


def _post(url: str, text: str) -> None:
    try:
        request = urllib.request.Request(url, text.encode(), {"Title": "lab compete"})
        urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS).close()
    except Exception as error:
        print(f"warning: a notice was not sent: {type(error).__name__}")  # whoever knows a topic can read it
