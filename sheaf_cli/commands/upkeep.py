"""Checking the index against the manifests, and erasing for good."""

import re
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sheaf.errors import BadInput, NotFound
from sheaf_cli.admin import open_tasks
from sheaf_cli.app import AsJson, command
from sheaf_cli.place import Place
from sheaf_cli.runs import follow, summary
from sheaf_cli.terminal import say, show, show_json

if TYPE_CHECKING:
    from indexer_service.index import Index
    from sheaf.document import Document


@command()
async def audit(
    place: Place,
    task: Annotated[str | None, Argument(help="All tasks if left out.")] = None,
    repair: Annotated[bool, Option("--repair", help="Fetch again what differs.")] = False,
    as_json: AsJson = False,
) -> int:
    """Compare what each task has confirmed with what the index holds."""
    audits, status = [], 0
    async with open_tasks(place, writing=repair) as admin:
        for name in [task] if task else [view["name"] for view in await admin.tasks()]:
            audits.append(found := await admin.audit(name, repair))
            if not as_json:
                show(
                    f"{name}: {found.documents} documents; {len(found.missing)} missing, "
                    f"{len(found.different)} different, {len(found.unknown)} unknown"
                )
            if found.repair:
                result = await follow(admin, name, found.repair)
                say(f"{name}: repair {summary(result)}")
                status |= result.status != "complete"
            else:
                status |= bool(found.missing or found.different or found.unknown)
    if as_json:
        show_json(audits)
    return status


@command()
async def forget(
    place: Place,
    post: Annotated[str | None, Argument(help="A document's id, URL or Message-ID.")] = None,
    author: Annotated[str | None, Option(help="An author's whole name, or address.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be erased.")] = False,
    list_rules: Annotated[
        bool, Option("--list", help="Print the rules, for 'restore --erasures'.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a post with its twins, or all of an author's, for good. It cannot be undone."""
    from indexer_service.erasure import author_mark, marks_of
    from indexer_service.events import Forget
    from indexer_service.index import perform

    if list_rules:
        return _show_rules(place, as_json)
    if bool(post) == bool(author and author.strip()):
        raise BadInput("Name either one post or one --author.")
    async with place.index(writing=not dry_run) as index:
        marks = await _marks_for(index, post) if post else {author_mark(author or "")}
        erased = [one.url async for one in index.export("") if not marks.isdisjoint(marks_of(one))]
        if not dry_run:
            await perform(index, [Forget(sorted(marks))])
    if as_json:
        return show_json({"erased": erased, "dry_run": dry_run})
    for url in erased:
        show(url)
    return say(f"{len(erased)} documents {'would be' if dry_run else 'are'} erased.")


def _show_rules(place: Place, as_json: bool) -> None:
    from indexer_service.store import Store

    path = place.folder.path / "index/store.db"
    if place.server or not path.exists():
        raise BadInput("--list reads an indexer's data folder: name it with --data.")
    with closing(Store(path)) as store:
        marks = store.erasures()
    if as_json:
        return show_json(marks)
    return print("# sheaf erasures 1", *marks, sep="\n")


async def _marks_for(index: "Index", post: str) -> set[str]:
    from indexer_service.erasure import message_mark, post_marks
    from indexer_service.search.keys import bare_id

    message_id = bare_id(post)
    found: list[Document] = await index.documents([post])
    if not found:
        found = [
            one async for one in index.export("") if post == one.url or message_id == one.message_id
        ]
    marks = {mark for document in found for mark in post_marks(document)}
    if not marks and re.fullmatch(r"<\S+@\S+>", post):
        return {message_mark(message_id)}
    if not marks:
        raise NotFound(
            f"No document has the id, URL or Message-ID {post}. To bar a post that is not indexed "
            "yet, give its Message-ID in angle brackets."
        )
    return marks
