"""Erasing for good, and hiding for a while."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sheaf.errors import BadInput, Conflict, SheafError
from sheaf_cli.app import AsJson, Yes, command
from sheaf_cli.commands.search import DASHES, Query, typed_query
from sheaf_cli.options.connection import ConnectionOptions
from sheaf_cli.terminal import agrees, can_ask, say, show, show_json

if TYPE_CHECKING:
    from indexer_service.index import Index
    from indexer_service.rules import Action, AffectedDocument, RulePlan

DryRun = Annotated[bool, Option("--dry-run", help="Show the plan; change nothing.")]
_SHOWN_BEFORE_ASKING = 20


@command()
async def forget(
    connection: ConnectionOptions,
    posts: Annotated[list[str] | None, Argument(help="Ids, URLs or Message-IDs.")] = None,
    author: Annotated[
        list[str] | None, Option(help="A whole name, an address, or 'Name <address>'.")
    ] = None,
    quotes: Annotated[bool, Option("--quotes", help="Also what replies quote of it.")] = False,
    allow_unmatched: Annotated[
        bool, Option("--allow-unmatched", help="Store a rule that matches nothing yet.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    list_rules: Annotated[
        bool, Option("--list", help="Print the rules, for 'restore --erasures'.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Erase posts with their copies, or all that an author wrote. It cannot be undone."""
    from indexer_service.rules import RuleRequest, check_matched

    if list_rules:
        return _show_rules(connection, as_json)
    request = RuleRequest(action="forget", posts=posts or [], authors=author or [], quotes=quotes)
    if not "".join(request.posts + request.authors).strip():
        raise BadInput("Name at least one post or --author.")
    async with connection.index(writing=not dry_run) as index:
        plan = await index.plan_rules(request)
        check_matched(request, plan, allowed=allow_unmatched)
        if not (dry_run or yes) and can_ask():
            await _confirm_erasure(index, plan, quotes)
        erased = await index.apply_rules(plan.rules, dry_run=dry_run)
    if not (dry_run or connection.folder.server("harvest")):
        await _clear_tasks(connection)
    if as_json:
        found = {"documents": erased, "aliases": plan.aliases, "replies": plan.replies}
        found["namesakes"] = plan.namesakes
        return show_json({"erased": [one.url for one in erased], "dry_run": dry_run, **found})
    _show_plan(erased, plan, quotes)
    return say(f"{_counts(erased)} {'would be' if dry_run else 'are'} erased.")


@command(context_settings=DASHES)
async def hide(
    connection: ConnectionOptions,
    query: Query = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Hide the matching posts and their copies from everyone but the owner."""
    await _set_hidden(connection, "hide", query, dry_run, as_json)


@command(context_settings=DASHES)
async def unhide(
    connection: ConnectionOptions,
    query: Query = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Show the matching hidden posts again; without a query, all that 'sheaf hide' hid."""
    await _set_hidden(connection, "unhide", query, dry_run, as_json)


async def _set_hidden(
    connection: ConnectionOptions, action: "Action", query: Query, dry_run: bool, as_json: bool
) -> None:
    from indexer_service.rules import RuleRequest
    from indexer_service.search.model import SearchRequest

    request = RuleRequest(action=action, query=typed_query(query))
    async with connection.index(writing=not dry_run) as index:
        changed = await index.apply_rules((await index.plan_rules(request)).rules, dry_run=dry_run)
        if not changed:
            counting = SearchRequest(q=request.query, match="all", limit=0)
            for hint in (await index.search(counting)).hints:
                say(hint)
    state = "hidden" if action == "hide" else "shown"
    if as_json:
        urls = [one.url for one in changed]
        return show_json({state: urls, "dry_run": dry_run, "documents": changed})
    _show_documents(changed)
    return say(f"{len(changed)} documents {'would be' if dry_run else 'are now'} {state}.")


async def _confirm_erasure(index: "Index", plan: "RulePlan", quotes: bool) -> None:
    erased = await index.apply_rules(plan.rules, dry_run=True)
    _show_plan(erased[:_SHOWN_BEFORE_ASKING], plan, quotes)
    if not agrees(f"Erase {_counts(erased)} for good?"):
        raise SheafError("Nothing was erased.")


async def _clear_tasks(connection: ConnectionOptions) -> None:
    """Clear erased documents from manifests and history, unless a running harvester will."""
    from schedules.local import open_admin

    if (connection.folder.path / "harvest/tasks.db").exists():
        with suppress(Conflict), connection.folder.own("harvest", wait=0):
            async with (
                connection.index(writing=False) as index,
                open_admin(connection.folder, index, writing=False) as admin,
            ):
                await admin.clear_erased()


def _counts(erased: list["AffectedDocument"]) -> str:
    parts = sum(bool(one.part) for one in erased)
    return f"{len(erased) - parts} documents" + f" and parts of {parts} others" * bool(parts)


def _show_plan(erased: list["AffectedDocument"], plan: "RulePlan", quotes: bool) -> None:
    _show_documents(erased)
    for heading, senders in (
        ("Not erased, and perhaps the same person (add each with --author):", plan.aliases),
        ("Not erased, and alike only in name or address:", plan.namesakes),
    ):
        if senders:
            show(heading)
        for sender, count in sorted(senders.items(), key=lambda pair: -pair[1]):
            show(f"  {sender}: {count} documents")
    if plan.replies and not quotes:
        show("These replies quote it (--quotes erases those lines too):")
        _show_documents(plan.replies)


def _show_documents(documents: list["AffectedDocument"]) -> None:
    for one in documents:
        part = f"  [only {one.part}]" if one.part else ""
        show(f"{(one.date or 'undated')[:10]}  {one.author}  {one.title}{part}")
        show(f"  {one.url}")


def _show_rules(connection: ConnectionOptions, as_json: bool) -> None:
    from indexer_service.storage.rule_file import RuleList
    from indexer_service.storage.store import DocumentStore

    path = connection.folder.path / "index/store.db"
    if connection.server or not path.exists():
        raise BadInput("--list reads an indexer's data folder: name it with --data.")
    with closing(DocumentStore(path)) as store:
        rules = RuleList.of(store)
        if store.state().holds_erased_words:
            say("Erased words are still being cleared from the disk.")
    return show_json(rules.lines()) if as_json else print(rules.text(), end="")
