"""Keeping credentials out of logs, output and stored files."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from urllib.parse import unquote

MASK = "***"
# Some words are plain even when run together, as in PGPASSWORD. Others are parts of MONKEY, BYPASS and PATH.
_SECRET_NAME = re.compile(
    r"PASS(WORD|WD|PHRASE)|SECRET|CREDENTIAL|TOKEN(?!IZ)|(API|ACCESS|PRIVATE|SIGNING|SSH|AUTH)KEY|SSHPASS|AUTHORIZATION"
    r"|(^|_)(PASS|KEY|AUTH|PAT|CREDS|JWT|BEARER|COOKIE|WEBHOOK)(_|$)|_(PWD|PW)$",
    re.I,
)
# Such a variable is about a secret, and is none.
_HARMLESS_NAME = re.compile(r"_(SIZE|LENGTH|BITS|FILE|PATH|DIR|SOCK)$", re.I)
# A password may hold an unescaped @, so the last one before the host ends it.
_URL_USER = re.compile(r"(?<=://)[^/\s\"'<>]+(?=@)")
_URL_PARAMETER = re.compile(r"[?&][\w-]*(?:token|sig|signature|key|secret|password|credential)=([^&\s\"']+)", re.I)
_SWITCH_VALUES = {"", "0", "1", "ON", "OFF", "YES", "NO", "TRUE", "FALSE", "NONE", "AUTO"}
# Masking anything shorter wherever it occurs would garble a log and protect nothing.
_SHORTEST_SECRET = 5


@cache
def is_secret(name: str, value: str) -> bool:
    if value.upper() in _SWITCH_VALUES:
        return False
    return _SECRET_NAME.search(name) is not None and not _HARMLESS_NAME.search(name)


def shown(name: str, value: str) -> str:
    return MASK if is_secret(name, value) else without_url_credentials(value)


def without_url_credentials(text: str) -> str:
    if "://" not in text:
        return text
    text = _URL_USER.sub(MASK, text)
    return _URL_PARAMETER.sub(lambda found: found[0].removesuffix(found[1]) + MASK, text)


def masker(env: Mapping[str, str] | None = None) -> Callable[[str], str]:
    """Return a function that hides URL credentials, and the secrets of `env` and of this process."""
    variables = [*os.environ.items(), *(env or {}).items()]
    pieces = {piece for name, value in variables for piece in _secret_pieces(name, value)}
    # The longest first, so that no part of it is left over.
    secrets = sorted((piece for piece in pieces if len(piece) >= _SHORTEST_SECRET), key=len, reverse=True)

    def mask(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, MASK)
        return without_url_credentials(text)

    return mask


def for_key(name: str, value: str) -> str:
    """Return what a key holds for a variable. A quick hash of a password could be guessed from the cache."""
    return _slow_hash(name, value) if shown(name, value) != value else value


@cache
def _slow_hash(name: str, value: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), name.encode(), 50_000).hex()


@cache
def _secret_pieces(name: str, value: str) -> tuple[str, ...]:
    """Return each form in which a program may print a secret of this variable."""
    if not is_secret(name, value):
        return tuple(_url_passwords(value))
    # Output is masked line by line, and Python and JSON escape line breaks and quotes.
    lines = [line.strip() for line in value.splitlines()]
    escaped = [repr(value)[1:-1], json.dumps(value)[1:-1]]
    return value, *escaped, *lines, *_url_passwords(value)


def _url_passwords(value: str) -> Iterator[str]:
    if "://" not in value:
        return
    for user in _URL_USER.findall(value):
        password = user.partition(":")[2]
        yield from (password, unquote(password))
    yield from _URL_PARAMETER.findall(value)
