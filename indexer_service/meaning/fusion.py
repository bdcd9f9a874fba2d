"""Combines the scores of words with nearness in meaning."""

import math

RESCORED = 50
"""How many of a question's leading discussions are ordered by their meaning too."""
# Added to the spreads, so that among a few hits a tiny difference does not count as a large one.
_LEAST_COSINE_SPREAD = 0.05
_LEAST_SCORE_SPREAD = 0.1


def fused(scores: dict[int, float], cosines: dict[int, float]) -> dict[int, float]:
    """Reorder ranked rows by the sum of both standard scores. Each place keeps its score.

    Only rows with a cosine trade places, so that having a vector is neither a gain nor a loss.
    """
    if not (rows := [row for row in scores if row in cosines]):
        return scores
    words, meanings = [scores[row] for row in rows], [cosines[row] for row in rows]
    word_spread = _spread(words, _LEAST_SCORE_SPREAD * sum(words) / len(words)) or 1
    meaning_spread = _spread(meanings, _LEAST_COSINE_SPREAD)
    rows.sort(key=lambda row: -scores[row] / word_spread - cosines[row] / meaning_spread)
    best = iter(rows)
    return {next(best) if row in cosines else row: score for row, score in scores.items()}


def _spread(values: list[float], least: float) -> float:
    mean = sum(values) / len(values)
    return math.sqrt(sum((one - mean) ** 2 for one in values) / len(values) + least**2)
