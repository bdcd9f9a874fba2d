"""Access keys in URLs, as in `board.mbox?token=SECRET`. They are credentials, like passwords."""

import re
from functools import lru_cache
from urllib.parse import unquote

HIDDEN = "(hidden)"
_SECRET_NAME = re.compile(
    r"token|secret|passw|credential|signature|(?:api|access|auth|private|feed|rss|user)[_-]?key"
    r"|(?<![a-z])(?:auth|authorization|pass|pwd|sig|jwt|hmac)(?![a-z])|sess(?:ion)?[_-]?id",
    re.I,
)
_DOUBTFUL_NAME = re.compile(r"key$|^(?:k|code|access|hash|session|ticket)$", re.I)
# Parameters that protocols and common feeds use to select content, which are never keys.
_PLAIN_NAME = re.compile(
    r"verb|set|metadataprefix|identifier|from|until|resumptiontoken|service|request|sections"
    r"|\w*versions?|output\w+|elementsetname|typenames|resulttype|constraint\w*|namespace|sortby"
    r"|(?:(?:channel|playlist|group|forum|list|topic|post)_?)?id|uuid|q|query|search\w*|d|domain"
    r"|list|feed|format|type|lang\w*|title|name|action|path|file|tags?|cat\w*|label|author",
    re.I,
)
_PLAIN_VALUE = re.compile(r".{0,5}|[A-Z]?[a-z_.,:/+ -]*\d{0,4}|[\d.:TZ-]{1,20}(?<!\d{11})|.+@.+")
# The full stop or colon of the sentence around a URL is no part of its last value.
_PARAMETER = re.compile(r"(?<=[?&;])(?:([^\s?&;#=]*)=)?([^\s&;#]*[^\s&;#.,:'\"])")
_SHARED_PATH = re.compile(
    r"(/(?:s|share|shared|private|secret|token|key)[/-])(?=[a-z]*\d)([a-z\d]{15,})(?![^\s/?#.,:])",
    re.I,
)
_URL = re.compile(r"https?://\S+", re.I)
_USERINFO = re.compile(r"(?<=://)[^/?#]*@")


@lru_cache(2**10)
def keys_in(address: str) -> tuple[tuple[str, str], ...]:
    """The name and value of each key. An unknown parameter with an opaque value counts as one."""
    if not _URL.match(address):
        return ()
    path, mark, query = address.partition("#")[0].partition("?")
    pairs = [pair for pair in _PARAMETER.findall(mark + query) if _is_key(*pair)]
    return (*pairs, *_SHARED_PATH.findall(path))


def with_keys_hidden(text: str) -> str:
    """For an address, an error or a log line: each key of each URL becomes `(hidden)`."""

    def hide(url: re.Match[str]) -> str:
        shown = url[0]
        for name, value in keys_in(shown):
            shown = shown.replace(_spelled(name, value), _spelled(name, HIDDEN))
        return shown

    return _URL.sub(hide, text) if "://" in text else text


def with_keys_restored(shown: str, address: str) -> str:
    """Undo `with_keys_hidden` in an edited copy of an address."""
    for name, value in keys_in(address):
        shown = shown.replace(_spelled(name, HIDDEN), _spelled(name, value), 1)
    return shown


def without_keys(url: str, address: str = "") -> str:
    """A URL without its login, its secret parameters and the keys of the source at `address`."""
    keys = keys_in(address)
    if not (keys or "?" in url or "@" in url):
        return url
    url, hash_mark, fragment = _USERINFO.sub("", url, 1).partition("#")
    path, mark, query = url.partition("?")
    values = {unquote(value) for _, value in keys}
    # The source's key may have been changed since the document was harvested.
    names = {name for name, _ in keys} if path == address.partition("?")[0] else set()

    def is_secret(parameter: str) -> bool:
        name, equals, value = parameter.partition("=")
        name, value = (name, value) if equals else ("", name)
        return name in names or unquote(value) in values or bool(_SECRET_NAME.search(name))

    parameters = re.split("[&;]", query)
    if query and any(map(is_secret, parameters)):
        query = "&".join(one for one in parameters if not is_secret(one))
        mark = query and mark
    if any(name.startswith("/") for name, _ in keys):
        path = with_keys_hidden(path)
    return f"{path}{mark}{query}{hash_mark}{fragment}"


def _is_key(name: str, value: str) -> bool:
    if _PLAIN_NAME.fullmatch(name):
        return False
    is_named = _SECRET_NAME.search(name) or _DOUBTFUL_NAME.search(name)
    return bool(is_named) or not _PLAIN_VALUE.fullmatch(unquote(value))


def _spelled(name: str, value: str) -> str:
    """A key as the URL spells it. For a key in the path, `name` is the prefix before it."""
    return f"{name}={value}" if name and not name.startswith("/") else name + value
