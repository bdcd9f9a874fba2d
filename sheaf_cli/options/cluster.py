"""The options that tie a command to a cluster."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from sheaf.errors import BadInput
from sheaf.folder import DataFolder

if TYPE_CHECKING:
    from ssl import SSLContext

    from indexer_service.cluster.directory import IndexDirectory
    from indexer_service.cluster.kafka.topic import KafkaSettings

DEFAULT_GROUP = "239.255.20.17:6969"
RendezvousUrl = Annotated[
    str | None,
    Option(metavar="URL", help="The rendezvous, if not found by multicast; several with commas."),
]
Multicast = Annotated[
    str, Option(metavar="GROUP:PORT", help="Where the rendezvous is asked for, or off.")
]
_SERVER = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


def directory_for(
    folder: DataFolder, url: str | None, multicast: str | None, host: str
) -> "IndexDirectory | None":
    if not (url or multicast):
        return None
    from indexer_service.cluster.directory import IndexDirectory
    from rendezvous_service.client import RendezvousClient
    from rendezvous_service.group import RendezvousGroup
    from rendezvous_service.multicast import group_for

    if url and "," in url:
        return IndexDirectory(RendezvousGroup(folder.token, url.replace(",", " ").split() or [url]))
    where = url or group_for(multicast or "off", host)
    return IndexDirectory(RendezvousClient(folder.token, where)) if where else None


@dataclass
class KafkaOptions:
    kafka: Annotated[
        str | None, Option(metavar="SERVERS", help="Kafka's brokers, as HOST:PORT with commas.")
    ] = None
    topic: Annotated[str, Option(help="The topic that holds the log.")] = "INDEXADOR"
    kafka_tls: Annotated[bool, Option("--kafka-tls", help="Reach Kafka over TLS.")] = False
    kafka_ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="Trust these authorities (PEM). Implies TLS.")
    ] = None
    kafka_cert_file: Annotated[
        Path | None, Option(metavar="FILE", help="A client's key and certificate. Implies TLS.")
    ] = None
    kafka_sasl: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
        Option(case_sensitive=False, help="How --kafka-user logs in."),
    ] = "SCRAM-SHA-512"
    kafka_user: Annotated[str | None, Option(help="The SASL user.")] = None
    kafka_password: Annotated[str | None, Option(help="Better given as SHEAF_KAFKA_PASSWORD.")] = (
        None
    )

    def settings(self) -> "KafkaSettings":
        from indexer_service.cluster.kafka.topic import KafkaSettings

        servers = [one.strip() for one in (self.kafka or "").split(",") if one.strip()]
        if not servers or not all(map(_is_server, servers)):
            raise BadInput("--kafka takes brokers as HOST:PORT, with commas between them.")
        if not _TOPIC.fullmatch(self.topic):
            raise BadInput("A topic's name has only letters, digits, dots, dashes and underscores.")
        if bool(self.kafka_user) != bool(self.kafka_password):
            raise BadInput("--kafka-user and --kafka-password go together.")
        mechanism = self.kafka_sasl if self.kafka_user else None
        login = (mechanism, self.kafka_user, self.kafka_password)
        return KafkaSettings(",".join(servers), self.topic, self._tls(), *login)

    def _tls(self) -> "SSLContext | None":
        import ssl

        if not (self.kafka_tls or self.kafka_ca_file or self.kafka_cert_file):
            return None
        path = self.kafka_ca_file
        try:
            context = ssl.create_default_context(cafile=path)
            if path := self.kafka_cert_file:
                context.load_cert_chain(path, password="")
        except ssl.SSLError:
            raise BadInput(f"Cannot use {path}: it must be PEM, with no passphrase.") from None
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
        return context


def _is_server(typed: str) -> bool:
    match = _SERVER.fullmatch(typed)
    return bool(match and int((match[2] or ":9092")[1:]) < 2**16)
