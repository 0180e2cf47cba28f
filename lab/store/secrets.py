"""Recognises secrets in files, settings and output, so that no copy of them is kept."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from engines.util.dotted_keys import flatten
from engines.util.secret_names import SECRET_NAME

NAME = re.compile(
    r"(?i)^\.env|\.env$|secret|credential|passw|service.account|^id_(rsa|ed25519)|netrc|^kaggle\.json|\.(pem|key)$"
    r"|(^|[_.-])(api_?keys?|tokens?|keys?)\.(json|ya?ml|toml|ini|cfg|txt|sh)$"
)
# An assignment, or a default given to `os.environ.get` or to argparse.
IS = (
    rb"""(?:["'\]]{0,2}\s{0,8}(?::\s?str\s?)?[:=]|["'],(?=\s*["'][\w-]*\d)|["'],[^()]{0,60}default=)\s{0,8}"""
)
QUOTED = rb"""["'][\w/+=.:@!#%*-]{6,}["']"""
# In a shell script or YAML. In other code, a bare word is a variable.
BARE = rb"[\w/+=-]{6,}(?:\s|$)"
ASSIGNED = {
    b"key": rb"key(?:(?<=api.key)|(?<=apikey)|(?<=(?:access|secret).key)|(?<=private.key)|(?<=wandb.key))",
    b"secret": rb"secret",
    b"passw": rb"passw(?:or)?d",
    b"token": rb"token",
}
KNOWN_SHAPES = {
    b"login": rb"""login(?:\((?:key|token)?=?["']| (?:--\w+ )?)\w{20}""",
    b"bearer ": rb"bearer [\w.-]{20}",
    b"private key": rb"private key-----",
    b"ghp_": rb"ghp_\w{20}",
    b"hf_": rb"hf_[a-z0-9]{30}",
    b"sk-": rb"sk-(?<![a-z]sk-)[\w-]{24}",
    b"akia": rb"akia[a-z0-9]{16}\b",
    b"://": rb"://(?:[\w.-]{1,64}:[^\s@/{$]{4,64}@|hooks\.slack\.com/services/\w)",
}


def _patterns(value: bytes) -> list[tuple[bytes, re.Pattern[bytes]]]:
    assigned = {word: name + IS + value for word, name in ASSIGNED.items()}
    return [(word, re.compile(pattern)) for word, pattern in (assigned | KNOWN_SHAPES).items()]


IN_CODE, IN_SETTINGS = _patterns(QUOTED), _patterns(b"(?:" + QUOTED + b"|" + BARE + b")")


# In a file of any kind: a shell's variable, or a constant whose value looks generated.
EXPORTED = rb"""=["']?(?=[\w/+-]{0,99}[A-Z\d])\w[\w/+-]{11,}(?:["'\s]|$)"""
CONSTANT = rb""" *[:?]?= *["']?[\w/+-]{0,40}?(?=[a-zA-Z]{0,15}\d)[a-zA-Z\d]{16}"""
IN_CAPITALS = {
    word: re.compile(b"%s(?:%s|%s)" % (word, EXPORTED, CONSTANT))
    for word in (b"KEY", b"TOKEN", b"SECRET", b"PASSWORD")
}


def has_secret_name(name: str) -> bool:
    return NAME.search(name) is not None


def holds_secret(name: str, content: bytes) -> bool:
    text, bare_values = content.lower(), name.endswith((".sh", ".bash", ".yaml", ".yml", ".ini", ".cfg"))
    # Looking for the word first is several times faster than the pattern.
    patterns = IN_SETTINGS if bare_values else IN_CODE
    return (
        has_secret_name(name)
        or any(word in text and pattern.search(text) for word, pattern in patterns)
        or any(word in content and pattern.search(content) for word, pattern in IN_CAPITALS.items())
    )


Value = TypeVar("Value", bound=Iterable[Any])
VARIABLE = re.compile(r"(?i)(^|[._-])(key|apikey|token|secret|password|passwd|pass|pat)$")
# Keys of a dictionary and tokens of a text, as in `SORT_KEY=success_rate`.
ORDINARY = re.compile(
    r"(?i)(^|[._-])(sort|metric|monitor|obs|observation|action|reward|image|input|label|target|cache|public"
    r"|pad|bos|eos|unk|mask)[_-](key|token)$"
)
GENERATED = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w/+=.-]{16,}")
DOTENV_LINE = re.compile(r"""(?m)^\W*(?:export )?(\w+) *= *["']?([^\s"']+)""")
SHORTEST_SECRET = 8
# Narrower than what marks a file, since a log is changed, and `tokens=123456` in it is a metric.
IN_OUTPUT = [
    (word, re.compile(pattern))
    for word, pattern in {
        b"key": rb"""(?:[?&]key|(?:api|access|secret).?key)["']? ?[:=] ?["']?([\w/+.-]{8,})""",
        b"token": rb"""(?:[?&]|(?:access|auth|api|hf).)token["']? ?[:=] ?["']?([\w/+.-]{8,})""",
        b"secret": rb"""secret["']?=["']?([\w/+.-]{8,})""",
        b"password": rb"""password["']?=["']?([^\s"'\\&]{6,})""",
        b"bearer ": rb"bearer ([\w.-]{20,})",
        b"ghp_": rb"ghp_(\w{20,})",
        b"hf_": rb"hf_([a-z0-9]{30,})",
        b"sk-": rb"sk-(?<![a-z]sk-)([\w-]{24,})",
        b"akia": rb"akia([a-z0-9]{16})\b",
        b"://": rb"""://[\w.-]{1,64}:([^\s@/"'\\]{4,64})@""",
    }.items()
]
BLOCK_BYTES, OVERLAP_BYTES = 1 << 22, 1 << 12


def known_to(environment: Mapping[str, str], folder: Path, config: Mapping[str, Any]) -> set[bytes]:
    """The secrets that a run could have seen. Libraries look for `.env` in the folders above it too."""
    files = (above / name for above in (folder, *folder.parents) for name in (".env", ".env.local"))
    variables = [*environment.items(), *(pair for file in files for pair in _read_dotenv(file))]
    found = [value for name, value in variables if _is_secret_variable(name, value)]
    found += [str(value) for _, value in _in_settings(config)]
    return {os.fsencode(value) for value in found if len(value) >= SHORTEST_SECRET}


def _read_dotenv(file: Path) -> list[tuple[str, str]]:
    with suppress(OSError):
        if file.is_file():
            return DOTENV_LINE.findall(file.read_text(errors="replace"))
    return []


def _is_secret_variable(name: str, value: str) -> bool:
    named = VARIABLE.search(name) and not ORDINARY.search(name)
    return (
        bool(named) and len(value) >= SHORTEST_SECRET and not value.isdigit() and not os.path.lexists(value)
    )


def _is_secret_setting(name: str, value: Any) -> bool:
    if SECRET_NAME.search(name):
        return bool(value) and not isinstance(value, bool)
    if not isinstance(value, str):
        return False
    return _is_secret_variable(name, value) and (
        name.startswith("environ.") or bool(GENERATED.fullmatch(value))
    )


def _in_settings(config: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each secret, with the key that holds it. That may be a command, which has it as an option."""
    for key, value in flatten(config).items():
        words = [word for word in value if isinstance(word, str)] if isinstance(value, list) else []
        options = [(flag, word) for flag, word in pairwise(words) if flag.startswith("-") and word[:1] != "-"]
        options += [word.partition("=")[::2] for word in words]
        # A placeholder in braces is filled in from another key.
        named = [(key, value), *((name, text) for name, text in options if "{" not in text)]
        yield from ((key, found) for name, found in named if _is_secret_setting(name, found))
        text = ascii(value).encode() if isinstance(value, str | list) else b""
        yield from ((key, text[start:end].decode()) for start, end in _spans(text, ()))


def in_config(config: Mapping[str, Any]) -> list[str]:
    """The keys that hold one."""
    return list(dict(_in_settings(config)))


def without(changes: Mapping[str, Value]) -> dict[str, Value]:
    """`changes` has each key's old and new value."""
    return {name: pair for name, pair in changes.items() if not any(in_config({name: one}) for one in pair)}


def masked(text: str, known: Iterable[bytes] = ()) -> str:
    data = bytearray(text.encode(errors="replace"))
    for start, end in _spans(bytes(data), known):
        data[start:end] = b"*" * (end - start)
    return data.decode(errors="replace")


def mask_file(path: Path, known: Iterable[bytes]) -> None:
    """In place and at the same length, since others follow a log by its offsets."""
    with path.open("r+b", buffering=0) as file:
        for offset in range(0, path.stat().st_size, BLOCK_BYTES):
            for start, end in _spans(os.pread(file.fileno(), BLOCK_BYTES + OVERLAP_BYTES, offset), known):
                os.pwrite(file.fileno(), b"*" * (end - start), offset + start)


def _spans(data: bytes, known: Iterable[bytes]) -> Iterator[tuple[int, int]]:
    for value in known:
        yield from (match.span() for match in re.finditer(re.escape(value), data))
    text = data.lower()
    for word, pattern in IN_OUTPUT:
        if word in text:
            yield from (match.span(1) for match in pattern.finditer(text))
