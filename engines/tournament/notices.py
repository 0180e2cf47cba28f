"""Sends tournament notifications to an ntfy topic. A failure to send is only a warning."""

from __future__ import annotations

import threading
import urllib.request

PUBLIC_SERVER = "https://ntfy.sh"
TIMEOUT_SECONDS = 5.0


def topic_url(topic: str) -> str:
    return topic if "://" in topic else f"{PUBLIC_SERVER}/{topic}"


class Notifier:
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
        # The error's text could reveal the topic, which anyone who knows it can read.
        print(f"warning: a notice was not sent: {type(error).__name__}")
