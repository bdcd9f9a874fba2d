"""Tasks that sheaf.toml declares."""

from collections.abc import Mapping

from schedules.defaults import for_table, for_task
from schedules.fields import task_from
from schedules.local import LocalAdmin
from schedules.model import Fields
from sheaf.errors import BadInput


async def declare(admin: LocalAdmin, tables: Mapping[str, Fields], defaults: Fields) -> None:
    """Bring the tasks in line with the file, without a request. No document is removed."""
    for name, table in tables.items():
        try:
            await _declare(admin, name, table, for_table(defaults, table))
        except BadInput as error:
            raise BadInput(f"In sheaf.toml, [tasks.{name}]: {error}") from None


async def _declare(admin: LocalAdmin, name: str, table: Fields, defaults: Fields) -> None:
    book = admin.book
    fields = (for_task(defaults, book.task(name)) if name in book else defaults) | table
    typed = task_from({**fields, "name": name})
    if name not in book:
        await admin.create(typed, [typed.address], requests=None, given=table)
    else:
        old, standing = book.task(name), book.standing(name)
        dropped = dict.fromkeys(set(standing.declared or ()) - fields.keys() - {"kind"})
        task = task_from(dropped | fields, old)
        if typed.address in (old.address, *standing.aliases):
            task.address = old.address
        else:
            book.amend(name, aliases=[typed.address], recognised=False)
        await admin.replace(task)
    if book.standing(name).declared != list(fields):
        book.amend(name, declared=list(fields))
