"""The installed command in a real pseudo-terminal, read through a terminal emulator."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

import pyte


class Terminal:
    def __init__(self, command, size=(120, 36), **environment):
        self.screen = pyte.Screen(*size)
        self.stream = pyte.ByteStream(self.screen)
        self.received = b""
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        variables = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            command,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=variables | {"TERM": "xterm-256color", **environment},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        try:
            self.process.wait(5)
        finally:
            self.process.kill()

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def send(self, keys):
        os.write(self.master, keys.encode())

    def read(self, patience=0.05):
        """What arrived, without emulating it."""
        try:
            return os.read(self.master, 1 << 20) if select.select([self.master], [], [], patience)[0] else b""
        except OSError:
            time.sleep(patience)  # the other end has closed
            return b""

    def sees(self, *words, timeout=60):
        deadline = time.monotonic() + timeout
        while not all(word in self.text for word in words):
            assert time.monotonic() < deadline, f"{words} never showed:\n{self.text}"
            data = self.read()
            self.received += data
            self.stream.feed(data)
