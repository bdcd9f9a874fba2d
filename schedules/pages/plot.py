"""The history as stacked bars. Lengths are percentages of the plot."""

from collections.abc import Sequence
from typing import NamedTuple

from harvester.sync.results import RunResult

_FEWEST_COLUMNS = 20
_THINNEST = 2.0


class PlotBar(NamedTuple):
    run: RunResult
    counter: str
    amount: int
    x: float
    y: float
    width: float
    height: float


class HistoryPlot(NamedTuple):
    bars: list[PlotBar]
    most: int


def plot(history: Sequence[RunResult]) -> HistoryPlot:
    """Plot runs, oldest first, on a square-root scale, so that a backfill dwarfs no others."""
    stacks = [(run, _counts(run)) for run in reversed(history)]
    most = max((sum(counts.values()) for _, counts in stacks), default=0)
    step, bars = 100 / max(len(stacks), _FEWEST_COLUMNS), []
    for column, (run, counts) in enumerate(stacks):
        total, top = sum(counts.values()), 100.0
        for counter, count in counts.items():
            height = max(_THINNEST, 92 * (total / most) ** 0.5 * count / total if count else 0)
            top -= height
            place = (round(one, 2) for one in (column * step, top, step * 0.8, height))
            bars.append(PlotBar(run, counter, count, *place))
    return HistoryPlot(bars, most)


def _counts(run: RunResult) -> dict[str, int]:
    counts = {
        "added": run.added,
        "updated": run.updated,
        "removed": run.removed,
        "failed": len(run.errors),
    }
    return {name: count for name, count in counts.items() if count} or {"quiet": 0}
