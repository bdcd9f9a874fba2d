"""The ship that a document is about, from `extra["vessel"]`."""

from sheaf.fields import Field

VESSEL = Field(
    "vessel",
    match="words",
    example="tern",
    help="Documents about a ship",
    heading="Vessel",
    facet=True,
    exported=True,
)
