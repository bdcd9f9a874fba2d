"""The options of a run, and its result."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from harvester.spider import Counter
from sheaf.urlkeys import with_keys_hidden

Status = Literal["running", "complete", "partial", "held", "failed", "cancelled"]
Trigger = Literal["manual", "schedule", "kick"]


class RunOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    full: bool = False
    since: str = ""
    until: str = ""
    dry_run: bool = False
    confirm: bool = False
    """Carry out the removals and replacements that an earlier run held, if they still stand."""
    shown: str = ""
    """The id of that run. If left out, the last one that a person started or was told of."""
    keep: bool = False
    """In place of `confirm`: keep the held documents as they are, in this and all later runs."""
    only: tuple[str, ...] = ()
    """The ids of the held documents to confirm or keep. All if empty."""
    release: bool = False
    """Stop keeping documents, so that they are held again."""
    preview: Literal["auto", "never", "only"] = "auto"
    reparse: bool = False
    """Read the kept originals in place of the source."""


class Kick(Struct, frozen=True):
    """A notice that a source has a new post. It may name the post, but supplies no content."""

    url: Annotated[str, Meta(max_length=4096)] | None = None
    message_id: Annotated[str, Meta(max_length=1000)] | None = None


class RunProblem(Struct, frozen=True):
    url: str
    reason: str
    counter: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "url", with_keys_hidden(self.url))
        force_setattr(self, "reason", with_keys_hidden(self.reason))


class PlannedStep(Struct, frozen=True):
    action: str
    url: str
    id: str = ""
    replaced: bool = False
    """The held step is a replacement by another document, and not a removal."""

    def __post_init__(self) -> None:
        force_setattr(self, "url", with_keys_hidden(self.url))


class RunProgress(Struct):
    done: int = 0
    total: int = 0
    """An estimate until every listing has been read."""
    stage: str = "pages"
    note: str = ""
    """Why the count began again, or why it grows so slowly."""


class RunResult(Struct, kw_only=True):
    id: str
    task: str
    trigger: Trigger
    mode: Literal["quick", "full"]
    started: str
    finished: str | None = None
    status: Status = "running"
    total: int = 0
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    unretrievable: int = 0
    bad_format: int = 0
    unknown_schema: int = 0
    does_not_validate: int = 0
    ignored: int = 0
    held: int = 0
    requests: int = 0
    errors: list[RunProblem] = []
    plan: list[PlannedStep] = []
    """What a dry run would do, or the removals and replacements that are held."""
    members: list[str] = []
    """The tasks that this one, a whole host, stands for."""
    progress: RunProgress | None = None

    def restart(self, *, dry_run: bool) -> None:
        """Reset the result for a second attempt, but for the writes and requests so far."""
        self.status, self.errors, self.plan, self.held = "running", [], [], 0
        for counter in (*get_args(Counter), *(("added", "updated", "removed") if dry_run else ())):
            setattr(self, counter, 0)
