"""Where a record's bounding box lies on `static/world.svg`."""

from typing import NamedTuple

from indexer_service.analysis import keys
from sheaf.document import Document
from sheaf.fields import BBOX

_NARROWEST_VIEW = 40
"""Degrees. The outline is too coarse for a closer look."""
_MARGIN = 1.6
_SMALLEST_VISIBLE = 1 / 50
"""Of the view's width. A smaller box, such as a point, gets a ring around it."""


class MapRectangle(NamedTuple):
    """In degrees, with y growing southwards as in SVG."""

    x: float
    y: float
    width: float
    height: float


class AreaMap(NamedTuple):
    edges: list[float]
    """West, south, east and north, as the record gives them."""
    box: MapRectangle
    view: MapRectangle
    is_tiny: bool


def area_map(document: Document) -> AreaMap | None:
    if not (edges := keys.box(document.extra.get(BBOX.name))):
        return None
    west, south, east, north = (edge / keys.DEGREE for edge in edges)
    width, height = min(east - west, 360) if east >= west else (east - west) % 360, north - south
    middle = 0 if width == 360 else (west + width / 2 + 180) % 360 - 180
    across = min(360, max(_NARROWEST_VIEW, width * _MARGIN, 2 * height * _MARGIN))
    top = min(max(-(north + south) / 2 - across / 4, -90), 90 - across / 2)
    # A line of no length is not drawn at all.
    box = (middle - width / 2, -north, max(width, 0.001), max(height, 0.001))
    view = (middle - across / 2, top, across, across / 2)
    return AreaMap(
        document.extra[BBOX.name],
        MapRectangle(*(round(one, 3) for one in box)),
        MapRectangle(*(round(one, 3) for one in view)),
        max(width, height) < across * _SMALLEST_VISIBLE,
    )
