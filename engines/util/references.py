"""`module:name`, the way that configs and commands refer to a user's code."""

import re


def is_factory(name: str) -> bool:
    return re.fullmatch(r"[\w.]+:\w+", name) is not None
