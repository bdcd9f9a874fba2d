"""Strategies for input that is nearly right."""

from hypothesis import strategies as st

ODD_WORDS = ["", " ", "0", "-1", "1e999", "nan", "9" * 5000, "true", "null", "(hidden)", "\0", "²"]
words = st.sampled_from(ODD_WORDS) | st.text(max_size=12)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


def strung(*pieces, most=8):
    return st.lists(st.sampled_from(pieces) | words, max_size=most).map("".join)


@st.composite
def garbled(draw, *samples):
    """One of the samples with a few stretches cut, overwritten or taken from elsewhere in it."""
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        at, other = (draw(st.integers(0, len(data))) for _ in range(2))
        size = draw(st.integers(0, 12))
        new = draw(
            st.binary(max_size=size) | st.just(data[other : other + size]) | words.map(str.encode)
        )
        data = data[:at] + new + data[at + draw(st.sampled_from([0, size, len(new)])) :]
    return data
