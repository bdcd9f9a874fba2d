"""The sheaf command, run as a user runs it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

SHEAF = str(Path(sys.executable).with_name("sheaf"))
TOKEN = "the-owners-token"
_KEPT = []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def kept_port():
    """A port that no client takes while its server starts or is down, as Linux allows that."""
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", 0))
    port = sock.getsockname()[1]
    _KEPT.append(sock) if sys.platform == "linux" else sock.close()
    return port


def eventually(check, seconds=30):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"{check} did not hold within {seconds} s"
        time.sleep(0.02)
    return value


class Sheaf:
    """Commands on one data folder."""

    def __init__(self, data, program=SHEAF):
        self.data = Path(data)
        self.data.mkdir(parents=True, exist_ok=True)
        self.program = program
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("SHEAF_")},
            "SHEAF_DATA": str(self.data),
            "SHEAF_TOKEN": TOKEN,
        }

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        command = [self.program, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, cwd=self.data, **options)

    def run(self, *arguments, status=0, stdin=""):
        with self.start(*arguments, stdin=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(stdin)
            finally:
                process.kill()
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def harvest(self, source, *arguments, status=0):
        return self.json("harvest", source, "--delay", 0, *arguments, status=status)

    def export(self, *arguments):
        lines = self.run("export", *arguments).stdout.split("\n")
        return {document["id"]: document for document in map(json.loads, filter(None, lines))}

    @contextmanager
    def serve(self, *arguments, port=None):
        port = port or free_port()
        log = self.data / f"server-{port}.log"
        with log.open("a") as file:
            process = self.start(*arguments, "--port", port, stdout=file, stderr=file)
        server = RunningServer(process, f"http://127.0.0.1:{port}", log)
        try:
            eventually(server.is_ready, 90)
            yield server
        finally:
            server.stop()


class RunningServer:
    def __init__(self, process, url, log):
        self.process, self.url, self.log = process, url, log
        self.anonymous = httpx.Client(base_url=url, timeout=60, verify=False)
        self.owner = self.client(TOKEN)

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.anonymous.get("/healthz").status_code == 200
        except httpx.TransportError:
            return False

    def add(self, *documents):
        lines = "\n".join(map(json.dumps, documents))
        return self.owner.post("/v1/documents", content=lines).raise_for_status().json()["results"]

    def total(self, query, client=None):
        response = (client or self.anonymous).get("/v1/search", params={"q": query})
        return response.raise_for_status().json()["total"]

    def stop(self):
        self.anonymous.close()
        self.owner.close()
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
