"""The language of a text, and each language's stop words."""

import re
from functools import cache

import pycld2

from indexer_service.analysis.tokens import terms

ENGLISH = "en"
LANGUAGES = (
    *("ar", "ca", "cs", "da", "de", "el", "en", "eo", "es", "et", "eu", "fa", "fi", "fr", "ga"),
    *("hi", "hu", "hy", "id", "it", "lt", "ne", "nl", "no", "pl", "pt", "ro", "ru", "sr", "st"),
    *("sv", "ta", "tr", "yi"),
)
"""Those that Snowball has a stemmer for."""

# A short text is often taken for a close relative of its language, whose stemmer suits it too.
_RELATIVES = {"sk": "cs", "gl": "pt", "hr": "sr", "bs": "sr", "nn": "no", "af": "nl", "ms": "id"}
_RELATIVES |= {"az": "tr", "tk": "tr", "mr": "hi", "bh": "hi", "ur": "fa", "ps": "fa"}
_RELATIVES |= dict.fromkeys(("uk", "be", "bg", "mk", "ky", "kk", "tg", "tt", "ba", "mn"), "ru")
_SAMPLE = 600
_LEAST_PERCENT = 20
# The detector refuses control characters, and code would make any text look English.
_NO_PROSE = re.compile(
    r"[\0-\x08\x0b-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe-\U0010ffff]|^[ \t]{2}.*", re.M
)

# The published English lists also hold words such as "web", "index" and "problem".
_ENGLISH_STOP_WORDS = """
a about above after again against all also am an and any anybody anyone anything are aren as at be
because been before being below between both but by can cannot could couldn d did didn do does doesn
doing don down during each else etc even ever few for from further had hadn has hasn have haven
having he hello her here hers herself hi him himself his how however i if in into is isn it its
itself just ll m may me might more most much must my myself no nor not now of off on once only or
other our ours out over own please quite rather re really s same shall she should shouldn so some
somebody someone something still such t than thank thanks that the their theirs them themselves then
there these they this those though through to too under until up upon us ve very was wasn we were
weren what when where whether which while who whom whose why will with within without won would
wouldn yes yet you your yours yourself
"""


def language_of(*texts: str) -> str:
    """The code of the texts' language. Lists mix English into any other, so another one wins."""
    sample = _NO_PROSE.sub(" ", " ".join([text[:_SAMPLE] for text in texts]))
    _, _, guesses = pycld2.detect(sample, isPlainText=True, bestEffort=True)
    for _, code, percent, _ in guesses:
        code = _RELATIVES.get(code, code)
        if percent >= _LEAST_PERCENT and code != ENGLISH and code in LANGUAGES:
            return str(code)
    return ENGLISH


@cache
def stop_words(language: str) -> frozenset[str]:
    """A language's function words, as index terms."""
    if language == ENGLISH:
        return frozenset(_ENGLISH_STOP_WORDS.split())
    import stopwordsiso  # Slow to load, and most queries are English.

    words = stopwordsiso.stopwords("hr" if language == "sr" else language)
    return frozenset(found[0] for word in words if len(found := terms(word)) == 1)
