"""Tasks that sheaf.toml declares."""

from collections.abc import Mapping

from schedules.fields import for_table, for_task, task_from
from schedules.local import LocalAdmin
from schedules.model import Fields
from sheaf.errors import BadInput


async def declare(admin: LocalAdmin, tables: Mapping[str, Fields], defaults: Fields) -> None:
    """Create or update the file's tasks, without fetching anything or removing any document."""
    for name, table in tables.items():
        try:
            await _declare(admin, name, table, for_table(defaults, table))
        except BadInput as error:
            raise BadInput(f"In sheaf.toml, [tasks.{name}]: {error}") from None


async def _declare(admin: LocalAdmin, name: str, table: Fields, defaults: Fields) -> None:
    task_store = admin.task_store
    fields = (for_task(defaults, task_store.task(name)) if name in task_store else defaults) | table
    typed = task_from({**fields, "name": name})
    if name not in task_store:
        await admin.create(typed, [typed.address], requests=None, given=table)
    else:
        old, task_state = task_store.task(name), task_store.task_state(name)
        dropped = dict.fromkeys(set(task_state.declared or ()) - fields.keys() - {"kind"})
        task = task_from(dropped | fields, old)
        if typed.address in (old.address, *task_state.aliases):
            task.address = old.address
        else:
            task_store.amend(name, aliases=[typed.address], recognised=False)
        await admin.replace(task)
    if task_store.task_state(name).declared != list(fields):
        task_store.amend(name, declared=list(fields))
