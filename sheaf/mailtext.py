"""Separation of a post's own words from its quotes, signature and footers."""

import re

# "next part" is translated, so only the dashes around it are relied on.
PART_MARKER = re.compile(r"-{8,15} ?[^\s-][^\n-]{2,40} ?-{8,15}[ \t]*$", re.M)
_QUOTE = re.compile(r"[^\S\n]{0,8}+(?:[A-Za-z]{1,12}+(?=> ))?(?:>(?!>> ?[a-z_]+[ .(])|\|(?= ))")
# A run of quoted lines, or one line of dashes. Python sees only these, not every line.
_LANDMARK = re.compile(
    rf"\n(?:({_QUOTE.pattern}.*(?:\n{_QUOTE.pattern}.*)*+)|[^\S\n]{{0,7}}[-_].*)"
)
_TAIL = re.compile(r"(?:-- ?|_{20,}\s*|-----BEGIN PGP SIGNATURE-----\s*)$")
_FORWARD = re.compile(r"\s*-{3,} ?[^\s-][^-]{5,40} ?-{3,}\s*$")
_ARMOUR = re.compile(r"-----BEGIN PGP SIGNED MESSAGE-----\s*(?:Hash: .*\n)?")
_ATTRIBUTION = re.compile(
    r"\d:\d\d|\b(?:19|20)\d\d\b|@| at \S+\.|wrote|writes|napsal|écrit|schrieb"
)


def is_quote(line: str) -> bool:
    return bool(_QUOTE.match(line))


def split_own(text: str) -> tuple[str, str]:
    """The author's own words, and the rest: quotes, signatures, footers and attachments."""
    own: list[str] = []
    rest: list[str] = _ARMOUR.findall(text)
    text = "\n" + (_ARMOUR.sub("", text) if rest else text)
    read = 0
    for landmark in _LANDMARK.finditer(text):
        between = text[read : landmark.start()]
        own += between.split("\n")[1:]
        read = landmark.start()
        if landmark[1]:
            if between.strip():
                rest += _take_attribution(own)
            rest.append(landmark[1])
            read = landmark.end()
        elif _ends_own_words(landmark[0][1:], own):
            return "\n".join(own).strip(), "\n".join([*rest, text[read + 1 :]])
    return ("\n".join(own) + text[read:]).strip(), "\n".join(rest)


def _ends_own_words(line: str, own: list[str]) -> bool:
    if _TAIL.match(line):
        return True
    # With nothing above it, the marker introduces the post's real text.
    return bool(PART_MARKER.match(line) or _FORWARD.match(line)) and any(map(str.strip, own))


def _take_attribution(own: list[str]) -> list[str]:
    """Take "On ..., somebody wrote:", which may be wrapped, from above a quote."""
    end = len(own)
    while end and not own[end - 1].strip():
        end -= 1
    if not end or not own[end - 1].rstrip().endswith(":"):
        return []
    start = end - 1
    if start and len(own[start]) < 50 and len(own[start - 1]) > 40:
        start -= bool(re.search(r"\d:\d\d|\b(?:19|20)\d\d\b", own[start - 1]))
    taken = own[start:end]
    if not _ATTRIBUTION.search(" ".join(taken)):
        return []
    del own[start:]
    return taken
