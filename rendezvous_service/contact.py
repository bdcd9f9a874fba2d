"""An entry of the contact list."""

from msgspec import Struct

CONTACTS_PATH = "/v1/contactos"
SOAP_PATH = "/indexer"
LEASE_HEADER = "Sheaf-Lease"
UPTIME_HEADER = "Sheaf-Uptime"
ABSENT = "absent"
DEFAULT_LEASE = 10
RENEWAL = 1.0
"""The longest time between renewals, in seconds, so that a restarted rendezvous refills soon."""
_Plain = str | int | float | bool | None


class Contact(Struct):
    url: str
    attributes: dict[str, _Plain | list[_Plain] | dict[str, _Plain]] = {}

    @property
    def is_soap(self) -> bool:
        return str(self.attributes.get("type")).lower() == "soap"

    @property
    def is_absent(self) -> bool:
        """Whether the contact's index has no lease left, and has not been retired."""
        return self.attributes.get(ABSENT) is True

    @property
    def server(self) -> str:
        """The URL without the path of an interface."""
        url = self.url.removesuffix("?wsdl").rstrip("/")
        return url.removesuffix(SOAP_PATH if self.is_soap else "/v1/indexador")

    @property
    def index(self) -> str:
        """The name of the contact's index, which replicas share. By default, the server's URL."""
        return str(self.attributes.get("index") or self.server)


class Lease(Struct):
    contact: Contact
    seconds_left: float
