"""Keeps a group's tasks and kick tokens in the index's log, encrypted under the owner's token."""

import asyncio
import os
from base64 import b64decode, b64encode
from contextlib import closing
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec.structs import replace

from harvester.task import Task
from harvester.task_store import KickToken, TaskState, TaskStore
from indexer_service.events import ShareValue
from indexer_service.index import Index
from schedules.failover.election import SchedulerElection
from sheaf.errors import Conflict, Unavailable
from sheaf.tokens import proof

_OF_RUNS = ("last_run", "last_complete", "last_full", "interrupted", "failures", "told")
"""The state that changes with every run. It is copied with the history, and not logged."""
_NONCE = 12


class _SharedTask(msgspec.Struct, tag="task"):
    task: Task
    state: TaskState


class _SharedKickToken(msgspec.Struct, tag="kick"):
    token: KickToken
    fingerprint: str


class SharedTasks:
    def __init__(
        self, index: Index, election: SchedulerElection, group: str, token: str, path: Path
    ) -> None:
        self._index, self._election, self._path = index, election, path
        self._prefix = f"{group}/tasks/"
        self._cipher = AESGCM(bytes.fromhex(proof(token, "shared tasks, format 1")))
        self._logged: dict[str, bytes] = {}
        self._encoded: dict[tuple[bytes, bytes], bytes] = {}
        self._published_at: object = None
        self._publishing = asyncio.Lock()

    def founding(self) -> list[ShareValue]:
        """The operations that log this folder's tasks."""
        with closing(TaskStore(self._path)) as store:
            return [self._sealed(*pair) for pair in self._values(store).items()]

    async def read(self) -> dict[str, bytes]:
        sealed = await self._index.shared_values(self._prefix)
        return {key: self._opened(key, value) for key, value in sealed.items()}

    async def load(self) -> None:
        """Make the folder's tasks and kick tokens those of the log."""
        self._logged, self._published_at = await self.read(), None
        with closing(TaskStore(self._path)) as store:
            own = self._values(store)
            for key in own.keys() - self._logged.keys():
                if isinstance(gone := _decode(own[key]), _SharedTask):
                    store.remove(gone.task.name)
            for token in store.kick_tokens():
                store.revoke_kick_token(token.name)
            for key, value in self._logged.items():
                match _decode(value):
                    case _SharedKickToken(token, fingerprint):
                        store.save_kick_token(token, fingerprint)
                    case _SharedTask(task, state) if value != own.get(key):
                        if key in own and store.task(task.name).uuid == task.uuid:
                            state = _with_runs_of(store.task_state(task.name), state)
                        store.save(task, state)

    async def publish(self, store: TaskStore) -> None:
        """Log what has changed in the leader's task store."""
        async with self._publishing:
            if (changes := store.changes) == self._published_at:
                return
            values = self._values(store)
            keys = [
                key for key in values | self._logged if values.get(key) != self._logged.get(key)
            ]
            operations = [self._sealed(key, values.get(key)) for key in keys]
            self._logged |= dict.fromkeys(keys, b"")  # Unknown, until the write is answered.
            if keys and not await self._election.write(operations, self._election.fence):
                raise Unavailable("Another scheduler has taken over: try again.")
            self._logged, self._published_at = values, changes

    def _values(self, store: TaskStore) -> dict[str, bytes]:
        values, known, self._encoded = {}, self._encoded, {}
        for name, stored in store.stored_tasks().items():
            if not (value := known.get(stored)):
                state = _with_runs_of(TaskState(), store.task_state(name))
                value = msgspec.json.encode(_SharedTask(store.task(name), state))
            values[f"{self._prefix}task/{name}"] = self._encoded[stored] = value
        for fingerprint, token in store.kick_tokens_by_fingerprint().items():
            value = msgspec.json.encode(_SharedKickToken(token, fingerprint))
            values[f"{self._prefix}kick/{token.name}"] = value
        return values

    def _sealed(self, key: str, value: bytes | None) -> ShareValue:
        if value is None:
            return ShareValue(key, None)
        nonce = os.urandom(_NONCE)
        sealed = nonce + self._cipher.encrypt(nonce, value, key.encode())
        return ShareValue(key, b64encode(sealed).decode())

    def _opened(self, key: str, value: str) -> bytes:
        try:
            sealed = b64decode(value)
            return self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], key.encode())
        except (InvalidTag, ValueError):
            raise Conflict(
                "The group's tasks were encrypted under another token: give --failover a new "
                "name, first on the scheduler that led last."
            ) from None


def _with_runs_of(other: TaskState, state: TaskState) -> TaskState:
    return replace(state, **{name: getattr(other, name) for name in _OF_RUNS})


def _decode(value: bytes) -> _SharedTask | _SharedKickToken:
    try:
        return _decoder.decode(value)
    except msgspec.DecodeError:
        raise Conflict("The group has tasks of a newer Sheaf: upgrade this scheduler.") from None


_decoder: msgspec.json.Decoder[_SharedTask | _SharedKickToken] = msgspec.json.Decoder(
    _SharedTask | _SharedKickToken
)
