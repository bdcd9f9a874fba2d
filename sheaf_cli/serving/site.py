"""The web pages of a server."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sheaf_cli.terminal import say

if TYPE_CHECKING:
    from indexer_service.index import IndexStatus
    from indexer_service.web.pages.layout import Branding
    from sheaf.folder import DataFolder
    from sheaf_cli.serving.listener import HttpListener


@dataclass
class SiteOptions:
    site_title: Annotated[str, Option(metavar="TEXT", help="The name on every page.")] = "Sheaf"
    site_logo: Annotated[
        str | None, Option(metavar="FILE", help="An image to show beside the title.")
    ] = None
    site_contact: Annotated[
        str | None, Option(metavar="TEXT", help="A mail address or URL for the foot of each page.")
    ] = None

    def branding(self) -> "Branding":
        from indexer_service.web.pages.assets import read_logo
        from indexer_service.web.pages.layout import Branding

        logo = read_logo(self.site_logo) if self.site_logo else None
        return Branding(self.site_title.strip() or "Sheaf", (self.site_contact or "").strip(), logo)

    def open(self, listener: "HttpListener", *, has_tasks: bool) -> None:
        """Add the pages and the task API. Call it once the app has its index."""
        from indexer_service.web.pages.site import serve_pages
        from schedules.pages.site import serve_admin_pages
        from schedules.pages.storage import ServerDisk

        if has_tasks:
            from schedules.api import serve_tasks  # Late, so that an indexer loads no harvester.

            serve_tasks(listener.app)
        serve_pages(listener.app, self.branding(), ["schedules.pages"])
        serve_admin_pages(listener.app, ServerDisk(listener.folder, _back_up), has_tasks=has_tasks)

    def welcome(self, listener: "HttpListener") -> None:
        from indexer_service.web.session import LoginTickets

        ticket = listener.app.part(LoginTickets).issue()
        say(f"Serving at {listener.url}/")
        say(f"Log in as the owner (once, within an hour): {listener.url}/login?ticket={ticket}")


def _back_up(folder: "DataFolder", target: Path) -> "IndexStatus":
    from sheaf_cli.backup.taking import back_up  # Late, so that an indexer loads no harvester.

    return back_up(folder, target)
