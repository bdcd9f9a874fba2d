"""Other people's servers, from the environment that .ci/setup/catalogues.sh makes."""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.command import eventually
from tests.support.needs import need

ENVIRONMENT = Path(__file__).parents[4] / ".cache" / "catalogues"


def program(name, environment=ENVIRONMENT):
    need((environment / "installed").exists(), "run .ci/setup/catalogues.sh for the servers")
    return environment / "bin" / name


@contextmanager
def running(command, port, log):
    def is_listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as sock:
            return sock.connect_ex(("127.0.0.1", port)) == 0

    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
    try:
        eventually(is_listening, 120)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def titles(harvester):
    return sorted(document.title for document in harvester.documents().values())


def counts(result):
    return result.status, result.added, result.updated, result.removed
