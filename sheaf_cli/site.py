"""The web pages of a server."""

from dataclasses import dataclass

from sheaf_cli.listener import Listener
from sheaf_cli.terminal import say


@dataclass
class Site:
    def open(self, listener: Listener) -> None:
        """Called once the app has its index, its tasks or both, and before it serves."""

    def welcome(self, listener: Listener) -> None:
        say(f"Serving at {listener.url}/")
