"""The tasks of this process's data folder."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Container
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from uuid import uuid4

from msgspec.structs import replace

from harvester.fetch.disk import is_made_private
from harvester.originals.clearing import drop_source
from harvester.runs.recognition import SourceRecognition
from harvester.runs.runner import HIDE_AFTER, TaskRunner
from harvester.sync.outbox import describe
from harvester.sync.results import Kick, RunOptions, RunResult
from harvester.task import NAME, Task, is_url
from harvester.task_store import KickToken, TaskState, TaskStore
from harvester.visit import Denied
from indexer_service.events import DropSource
from indexer_service.index import Index, perform
from indexer_service.storage.publishing import published
from schedules.access import following, inheriting, is_same_address, members_at, nearest_records
from schedules.addresses import located, with_scheme
from schedules.audit import audit_task
from schedules.edits import edited, lost_login, notes_on, notes_on_dates
from schedules.fields import for_task, names_for, split, task_from
from schedules.health import problem_of
from schedules.model import (
    AlreadyHarvested,
    AuditResult,
    Fields,
    KickReceipt,
    RecognisedSource,
    SiteKick,
    TaskView,
)
from schedules.routing import task_for
from schedules.timetable import is_ahead, next_run
from sheaf import dates
from sheaf.errors import BadInput, Conflict, SheafError, Unavailable
from sheaf.folder import DataFolder
from sheaf.tokens import fingerprint, new_token
from sheaf.urlkeys import keys_in

_WRONG_CLOCK = "Its last run is dated in the future, so a run is due: check the machine's clock."


class LocalAdmin:
    """A `TaskAdmin` that holds the task store and runs the harvests in this process."""

    def __init__(self, folder: DataFolder, index: Index) -> None:
        self.index = index
        self.task_store = TaskStore(folder.part("harvest") / "tasks.db")
        self.sources = SourceRecognition(folder.part("harvest") / "gate.db")
        self.runner = TaskRunner(folder, self.task_store, self.sources, index)
        self.runner.after_run.append(self._add_members)
        self.after_change: list[Callable[[str], None]] = []
        self._cleared: dict[str, object] = {}
        self._naming, self._adding = asyncio.Lock(), asyncio.Lock()

    async def close(self) -> None:
        await self.runner.close()
        await self.sources.close()
        self.task_store.close()

    async def tasks(self) -> list[TaskView]:
        return [self._view(task) for task in self.task_store.tasks()]

    async def task(self, name: str) -> TaskView:
        return self._view(self.task_store.task(name))

    async def add(self, fields: Fields) -> TaskView:
        return await self.adopt(await self.recognise(fields))

    async def recognise(self, fields: Fields) -> RecognisedSource:
        """The first half of `add`, which saves nothing."""
        defaults, fields = split(fields)
        typed = task_from(await with_scheme(self.sources, defaults | fields))
        self._check_unique(typed)
        task, requests = await self.sources.recognise_as_typed(typed)
        self._check_unique(task)
        await self._name_for(task)
        return RecognisedSource(task, typed.address, requests, fields)

    async def adopt(self, source: RecognisedSource) -> TaskView:
        """The second half of `add`."""
        async with self._adding:
            self._check_unique(source.task)
            task = await self.create(source.task, [source.typed], source.requests, source.fields)
        return self._view(task)

    async def ensure(self, source: str, fields: Fields) -> TaskView:
        source = await located(self.sources, source, fields)
        task, requests = await self._resolve(source, fields)
        alias = task_from({"address": source}).address if source != task.name else task.address
        if not task.uuid:
            task = await self.create(task, [alias], requests, fields)
            # The caller starts the first run, so keep the scheduler from starting one too.
            self.task_store.amend(task.name, last_run=time.time())
            self._changed(task.name)
            return self._view(task)
        if requests:
            aliases = self.task_store.task_state(task.name).aliases
            self.task_store.amend(task.name, aliases=[*aliases, alias])
            self.runner.unbilled[task.name] = requests
        return await self.replace(task)

    async def create(
        self, task: Task, aliases: list[str], requests: int | None, given: Container[str] = ()
    ) -> Task:
        """Save a new task. `requests` counts those spent on recognition; None defers recognition.

        If the index holds the source from a lost task, the source keeps its restrictions, unless
        `public` or `groups` is among the fields that the user has `given` for this task.
        """
        async with self._naming:
            uuids = {one.uuid for one in self.task_store.tasks()}
            orphans = [one for one in await self.index.records() if one.task not in uuids]
            task_state = TaskState(
                created=time.time(), aliases=aliases, recognised=requests is not None
            )
            is_opened = "public" in given and task.public
            is_chosen = is_opened or ("groups" in given and not task.is_public)
            for record in nearest_records(task.address, orphans):
                task = task if is_chosen else inheriting(task, record)
                if is_same_address(record.address, task.address):
                    if record.name not in self.task_store and task.name in ("", record.name):
                        address = record.address if requests is None else task.address
                        task = replace(task, name=record.name, address=address)
                    if record.hidden:
                        task_state.hidden, task_state.denied_since = True, time.time() - HIDE_AFTER
            task = task_from({}, replace(task, uuid=str(uuid4()), name=await self._name_for(task)))
            self.task_store.save(task, task_state)
        if requests:
            self.runner.unbilled[task.name] = requests
        self._changed(task.name)
        return task

    async def change(self, name: str, fields: Fields) -> TaskView:
        old = self.task_store.task(name)
        fields = await with_scheme(self.sources, fields, old)
        task = edited(old, fields)
        if "address" in fields and task.state != "frozen":
            try:
                found, _ = await self.sources.recognise_as_typed(task)
            except Denied as error:
                raise Denied(lost_login(old, task, fields) or str(error)) from None
            old = self.task_store.task(name)  # It may have changed meanwhile.
            task = replace(edited(old, fields), address=found.address, kind=found.kind)
        if task.address != old.address:
            self._check_unique(replace(task, name=""), but=name)
            self.task_store.amend(name, aliases=[])
        task_state, is_running = self.task_store.task_state(name), self.runner.is_busy(name)
        view = await self.replace(task)
        notes = notes_on(old, task, fields, task_state, is_running=is_running)
        notes += await notes_on_dates(old, task, self.index)
        return view | {"notes": notes}

    async def documents(self, name: str) -> int:
        return (await self.index.source_status(self.task_store.task(name).name)).documents

    async def remove(self, name: str) -> None:
        task = self.task_store.task(name)
        await self.runner.cancel(name)
        async with self.runner.turn(name):
            await perform(self.index, [DropSource(name, task.uuid)])
            await asyncio.to_thread(drop_source, self.runner.originals, name)
            self.task_store.remove(name)
            path = self.runner.manifest_path(task)
            for file in path.parent.glob(f"{path.name}*"):
                file.unlink()
        self._changed(name)
        await published(self.runner.originals)

    async def start(self, name: str, options: RunOptions) -> RunResult:
        return self.runner.start(self.task_store.task(name), options, "manual").result

    async def dry_run(self, source: str, fields: Fields, options: RunOptions) -> RunResult:
        task, _ = await self._resolve(await located(self.sources, source, fields), fields)
        if not task.uuid:
            task = replace(task, uuid=str(uuid4()), name=await self._name_for(task))
        return self.runner.start(task, replace(options, dry_run=True), "manual").result

    async def kick(self, name: str | None, kick: SiteKick) -> KickReceipt:
        task = self.task_store.task(name) if name else task_for(kick, self.task_store.tasks())
        if task.state != "active":
            raise Conflict(f"The task {task.name} is {task.state}, so it takes no kicks.")
        job = self.runner.kick(task, Kick(kick.url, kick.message_id))
        return KickReceipt(task.name, job.result.id)

    async def cancel(self, name: str) -> int:
        return await self.runner.cancel(self.task_store.task(name).name)

    async def result(self, id: str, wait: float = 0) -> RunResult:
        return await self.runner.result(id, wait)

    async def history(self, name: str | None, limit: int) -> list[RunResult]:
        return self.task_store.history(name and self.task_store.task(name).name, limit)

    async def audit(self, name: str, repair: bool) -> AuditResult:
        return await audit_task(self.task_store, self.runner, self.index, name, repair=repair)

    async def clear_erased(self) -> None:
        """Take newly erased documents out of the manifests, the history and the originals."""
        counts = await self.index.erased_counts()
        parts = await self.index.redactions() if self.runner.originals.path.exists() else {}
        for name in counts.keys() | parts.keys():
            erased = counts.get(name), parts.get(name)
            if self._cleared.get(name) != erased and await self.runner.clear_erased(name):
                self._cleared[name] = erased

    async def kick_tokens(self) -> list[KickToken]:
        return self.task_store.kick_tokens()

    async def issue_kick_token(self, token: KickToken) -> str:
        if bool(token.task) == bool(token.site) or not NAME.fullmatch(token.name):
            raise BadInput("A kick token needs a plain name, and either a task or a site.")
        if token.site and not is_url(token.site):
            raise BadInput("A site is a URL, such as https://lists.example.org/pipermail/.")
        if token.task:
            self.task_store.task(token.task)
        secret = new_token()
        self.task_store.save_kick_token(token, fingerprint(secret))
        return secret

    async def revoke_kick_token(self, name: str) -> None:
        self.task_store.revoke_kick_token(name)

    async def _resolve(self, source: str, fields: Fields) -> tuple[Task, int]:
        """The task for a name or address, unsaved. A new one has no uuid yet."""
        defaults, fields = split(fields)
        if source in self.task_store:
            return self._amended(self.task_store.task(source), defaults, fields), 0
        typed, requests = task_from({**defaults, **fields, "address": source}), 0
        if not (known := self._at(typed)):
            typed, requests = await self.sources.recognise_as_typed(typed)
            if not (known := self._at(typed)):
                return typed, requests
        in_url = task_from({"address": source})
        given = {"username": in_url.username, "password": in_url.password}
        return self._amended(known, defaults, fields | (given if in_url.password else {})), requests

    def _amended(self, task: Task, defaults: Fields, fields: Fields) -> Task:
        """Apply fields and defaults to a task. Defaults must not override a declared task."""
        is_declared = self.task_store.task_state(task.name).declared is not None
        return edited(task, fields, None if is_declared else for_task(defaults, task))

    def _check_unique(self, wanted: Task, but: str = "") -> None:
        if duplicate := self._at(wanted, but):
            raise AlreadyHarvested(duplicate.name, wanted.address)

    def _at(self, wanted: Task, but: str = "") -> Task | None:
        """The existing task for this address, unless `wanted` has another name or settings."""
        for task in (one for one in self.task_store.tasks() if one.name != but):
            if wanted.name not in ("", task.name) or wanted.settings not in ({}, task.settings):
                continue
            if wanted.address in (task.address, *self.task_store.task_state(task.name).aliases):
                return task
        return None

    async def _name_for(self, task: Task) -> str:
        for name in [task.name] if task.name else names_for(task.address):
            if name in self.task_store:
                continue
            status = await self.index.source_status(name)
            record = status.record
            if record.address == task.address if record else not status.documents:
                return name
        raise Conflict(
            f"The name {task.name} belongs to another source. If that source has moved, "
            f"use 'sheaf tasks change {task.name} --address URL'."
        )

    async def replace(self, task: Task) -> TaskView:
        old = self.task_store.task(task.name)
        if (task.is_public, task.groups) != (old.is_public, old.groups):
            for address in self.task_store.task_state(task.name).members:
                if (member := self._at(Task(address=address))) and member.name != task.name:
                    await self.replace(following(member, old, task))
        is_relinked = task.is_local and old.base_url not in ("", task.base_url)
        if is_relinked and task.state == "frozen":
            raise Conflict(
                f"Only a run can replace the base URL of {task.name}, which is frozen: "
                "'sheaf tasks resume' thaws it."
            )
        if task.replay != old.replay:
            for address in self.task_store.task_state(task.name).members:
                if (member := self._at(Task(address=address))) and member.name != task.name:
                    await self.replace(task_from({"replay": task.replay}, member))
        if task != old:
            task_state = self.task_store.task_state(task.name)
            record = task.record(hidden=task_state.hidden)
            self.task_store.save(task, task_state)
            try:
                # Even with no documents yet, since a run may be claiming the source right now.
                if record != old.record(hidden=task_state.hidden):
                    await describe(self.index, record)
            except SheafError:
                self.task_store.save(old, self.task_store.task_state(task.name))
                raise
            self.runner.change_pace(task)
            if task.state not in ("active", old.state):
                await self.runner.cancel(task.name)
            self._changed(task.name)
        return self._view(task)

    async def _add_members(self, result: RunResult) -> None:
        """Add a task for each new list of a whole host. A list that was removed stays removed."""
        host, addresses, result.members = self.task_store.task(result.task), result.members, []
        is_private = addresses and not host.is_public
        if is_private and not (await self.index.source_status(host.name)).record:
            # A host has no documents, so only this tells the index that its lists are private.
            await describe(self.index, self.runner.record_of(host.name))
        for member in members_at(host, addresses):
            known = self._at(Task(address=member.address))
            seen = self.task_store.task_state(host.name).members
            if not known and member.address not in seen:
                known = await self.create(member, [member.address], requests=None)
                self.task_store.amend(host.name, members=[*seen, member.address])
            if known and host.replay and not known.replay:  # Its run must not go to the host.
                await self.replace(task_from({"replay": host.replay}, known))
            if known:
                result.members.append(known.name)
        await self._hide_private_members(host)

    async def _hide_private_members(self, host: Task) -> None:
        """Hide the lists that Mailman has made private, since a host no longer runs them."""
        for address in self.task_store.task_state(host.name).members:
            if is_made_private(Task(address=address)) and (one := self._at(Task(address=address))):
                self.task_store.amend(one.name, hidden=True)
                record = self.runner.record_of(one.name)
                if (await self.index.source_status(one.name)).record not in (None, record):
                    await describe(self.index, record)

    def _view(self, task: Task) -> TaskView:
        task_state = self.task_store.task_state(task.name)
        last, complete = self.task_store.last_run(task.name), task_state.last_complete
        active, due = self.runner.active(task.name), next_run(task, task_state)
        problem = problem_of(task, task_state, last, time.time())
        is_clock_wrong = due and is_ahead(task_state.last_run or task_state.created)
        return task.shown() | {
            "status": "running" if active and task.state == "active" else task.state,
            "is_public": task.is_public,
            "hidden": task.record(hidden=task_state.hidden).hidden,
            "kept": len(task_state.kept),
            "notes": [],
            "running": active,
            "last_run": last,
            "last_complete": dates.iso_at(complete) if complete else None,
            "next_run": dates.iso_at(due) if due else None,
            "trouble": problem or (_WRONG_CLOCK if is_clock_wrong else ""),
        }

    def _changed(self, name: str) -> None:
        for listener in self.after_change:
            listener(name)


@asynccontextmanager
async def open_admin(
    folder: DataFolder, index: Index, *, writing: bool
) -> AsyncIterator[LocalAdmin]:
    async with AsyncExitStack() as stack:
        if writing:
            stack.enter_context(folder.own("harvest"))
        admin = LocalAdmin(folder, index)
        stack.push_async_callback(admin.close)
        for task in admin.task_store.tasks() if writing else []:
            # Older releases let a source with an access key be public, and kept no state or base
            # URL in a record: correct it now.
            is_closed = keys_in(task.address) and not task.is_public
            if is_closed or task.base_url or task.state == "frozen":
                with suppress(Unavailable):
                    record = admin.runner.record_of(task.name)
                    if (await index.source_status(task.name)).record not in (None, record):
                        await describe(index, record)
        yield admin
