"""Decodes text in whatever encoding an editor or a shell saved it."""

from __future__ import annotations

import json
import logging
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bs4.dammit import UnicodeDammit

# What there is to decode: all of a file in UTF-16 or UTF-32, else each line that is not ASCII.
# Lines go one by one, since an editor, an agent and the lab may each have written some.
ENCODED = re.compile(rb"\A[^\0]*+\0(?s:.*)|^[^\n\x80-\xff]*+[\x80-\xff].*", re.MULTILINE)


def decode(data: bytes) -> str:
    return unix_lines(ENCODED.sub(lambda part: str(_read(part[0]).unicode_markup).encode(), data).decode())


def decode_argument(argument: str) -> str:
    """If the locale cannot decode an argument, it arrives as surrogate-escaped bytes."""
    return decode(argument.encode(errors="surrogateescape"))


def encoding_of(data: bytes) -> str:
    return str(_read(data).original_encoding) if ENCODED.search(data) else "utf-8"


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read(data: bytes) -> UnicodeDammit:
    from bs4.dammit import UnicodeDammit  # takes 0.1 s to import, and is rarely needed

    logging.getLogger("bs4.dammit").disabled = True  # it takes an empty text for a failure
    # In a fixed order. The libraries that guess by statistics misread short files in UTF-8.
    return UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "windows-1252", "latin-1"])
