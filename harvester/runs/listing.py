"""One reading of a volume's listing: hands reports to the aligner, and tracks what it lacks."""

from collections.abc import Callable

from harvester import spider as reports
from harvester.spider import Listed, Report, Volume
from harvester.sync.aligner import Aligner
from harvester.sync.items import Absence, DateRange, VolumeState, time_of
from harvester.sync.results import RunProblem
from harvester.visit import PriorityLevel
from sheaf.document import Document

_ROWS_AT_ONCE = 5000
_CHARACTERS_AT_ONCE = 2**22


class ListingPass:
    """Takes one listing's reports. It is sound if it ended well, and whole if it named all."""

    def __init__(
        self,
        volume: Volume,
        known: set[str],
        aligner: Aligner,
        date_range: DateRange,
        due: PriorityLevel,
        on_document: Callable[[Document], None],
        *,
        urgent: bool,
    ) -> None:
        self._volume, self._aligner, self._date_range = volume, aligner, date_range
        self._due, self._on_document, self._urgent = due, on_document, urgent
        self._rows: list[Listed] = []
        self._characters = 0
        self._complete = True
        """False once an item was skipped or failed, after which no progress may be saved."""
        self._end: reports.End | None = None
        self.unseen = known
        """The ids that the volume had, and that have not been reported yet."""
        self.news = 0
        self.flaw: RunProblem | None = None
        self.awaits_retry = False
        self.is_blank = True
        """Nothing has been reported."""

    @property
    def is_sound(self) -> bool:
        return bool(self._end and not self.flaw)

    @property
    def is_whole(self) -> bool:
        return bool(self._end and self._end.whole and not self.flaw)

    async def take(self, report: Report, id: str) -> None:
        """Act on a report. `id` is that of its item, or empty."""
        volume = self._volume.key
        self.unseen.discard(id)
        self.is_blank = False
        match report:
            case reports.Listed():
                self._rows.append(report)
                self._characters += len(report.row)
                if len(self._rows) == _ROWS_AT_ONCE or self._characters > _CHARACTERS_AT_ONCE:
                    self._note_rows()
            case reports.Found(_, document) if time_of(document) not in self._date_range:
                self._complete = False
            case reports.Found(_, document):
                self._on_document(document)
                self.news += await self._aligner.found(volume, report, self._urgent)
            case reports.Closed():
                await self._aligner.close(report)
            case reports.Tombstone():
                await self._aligner.absent([id], Absence.DELETED, volume)
            case reports.Failure(url, reason, counter, None):
                self._complete = False
                self.flaw = self.flaw or RunProblem(url, reason, counter)
            case reports.Failure():
                if not report.lasting:
                    self.await_retry()
                await self._aligner.listed_as_failed(id, volume, report)
            case reports.IndexedFile() if self._complete:
                await self._aligner.save_file(report)
            case reports.Checkpoint(state) if self._complete:
                self._note_rows()
                await self._aligner.save_volume_state(volume, VolumeState(None, None, state))
            case reports.End():
                self._end = report

    def await_retry(self) -> None:
        """Have the next run list again what this one reports."""
        self._complete, self.awaits_retry = False, True

    async def finish(self, validators: bytes) -> None:
        volume = self._volume
        self._note_rows()
        if self.is_whole:
            missing = self.unseen - await self._aligner.spared(self.unseen)
            self.news += len(missing)
            await self._aligner.absent(missing, Absence.UNLISTED, volume.key)
        if self._end and self._complete:
            row = None if self._end.repeat else volume.row
            await self._aligner.save_volume_state(
                volume.key, VolumeState(row, validators, self._end.state)
            )
        else:
            await self._aligner.leave_open(volume.key)

    def _note_rows(self) -> None:
        rows, self._rows, self._characters = self._rows, [], 0
        if rows:
            self.news += self._aligner.listed(self._volume.key, rows, self._due, not self.flaw)
