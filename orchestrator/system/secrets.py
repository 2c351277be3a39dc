"""Keeping credentials out of logs, keys and manifests."""

import os
import re
from collections.abc import Callable, Mapping

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|PASS|CREDENTIALS?|KEY|APIKEY|AUTH)(_|$)", re.I)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@|(?<=[?&])(?:\w*token|\w*sig\w*|\w*key)=[^&\s]+", re.I)
# Masking a value as short as "1" or "true" would garble a log and protect nothing.
_SHORTEST_SECRET = 6
MASK = "***"


def is_secret(name: str, value: str) -> bool:
    return len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name) is not None


def shown(name: str, value: str) -> str:
    return MASK if is_secret(name, value) else value


def masker(env: Mapping[str, str] | None = None) -> Callable[[str], str]:
    """A function that hides URL credentials, and the secrets of `env` and of this process."""
    pairs = [*os.environ.items(), *(env or {}).items()]
    values = sorted({value for name, value in pairs if is_secret(name, value)}, key=len, reverse=True)

    def mask(text: str) -> str:
        for value in values:
            text = text.replace(value, MASK)
        return _URL_CREDENTIALS.sub(lambda found: MASK + "@" * found[0].endswith("@"), text)

    return mask
