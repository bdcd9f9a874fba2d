"""A cluster of real processes on loopback, with a multicast port of its own."""

import signal
import socket
import sys
from pathlib import Path

from tests.support.command import RunningServer, Sheaf, eventually, kept_port

PLANTED = Path(__file__).with_name("planted.py")


def free_group():
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        return f"239.255.20.17:{sock.getsockname()[1]}"


class ClusterMember(RunningServer):
    """A server that can be killed, and started again on its port and data folder."""

    def __init__(self, folder, arguments, bug=None):
        port = kept_port()
        self.sheaf = Sheaf(folder, sys.executable) if bug else Sheaf(folder)
        self._arguments = [*([PLANTED, bug] if bug else []), *arguments, "--port", port]
        super().__init__(None, f"http://127.0.0.1:{port}", self.sheaf.data / "output")
        self.start()

    def start(self):
        with self.log.open("a") as file:
            self.process = self.sheaf.start(*self._arguments, stdout=file, stderr=file)

    def wait(self):
        eventually(self.is_ready, 120)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def status(self):
        return self.owner.get("/v1/status").raise_for_status().json()

    def find(self, words):
        response = self.anonymous.get("/v1/indexador/procurar", params={"pesquisa": words})
        return response.raise_for_status().json()


class ClusterRig:
    def __init__(self, folder):
        self.folder, self.group, self.members = Path(folder), free_group(), []
        self.client = Sheaf(self.folder / "client")
        self.client.environment["SHEAF_MULTICAST"] = self.group

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in self.members:
            member.kill()
            member.owner.close()
            member.anonymous.close()
        for member in self.members:
            assert "Traceback" not in member.log.read_text(), member.log.read_text()

    def start(self, *arguments, folder=None, bug=None):
        folder = folder or self.folder / f"member-{len(self.members)}"
        self.members.append(ClusterMember(folder, [*arguments, "--multicast", self.group], bug))
        return self.members[-1]

    def start_rendezvous(self, *arguments):
        self.rendezvous = self.start("rendezvous", *arguments)
        return self.rendezvous

    def listed(self):
        contacts = self.rendezvous.anonymous.get("/v1/contactos").json()
        return {contact["url"].removesuffix("/indexer") for contact in contacts}

    def await_listed(self, *members):
        for member in (self.rendezvous, *members):
            member.wait()
        eventually(lambda: self.listed() == {member.url for member in members}, 60)


def agreed_status(replicas):
    """Their one status, once all have reached one position."""

    def level():
        statuses = [replica.status() for replica in replicas]
        return len({status["position"] for status in statuses}) == 1 and statuses

    statuses = eventually(level, 60)
    assert all(status == statuses[0] for status in statuses), statuses
    return statuses[0]
