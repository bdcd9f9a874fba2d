"""Real OpenSearch, as scripts/opensearch starts it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.command import eventually, kept_port
from tests.support.needs import need

SCRIPT = Path(__file__).parents[2] / "scripts/opensearch"
# The quick compiler alone halves the cost of a short life.
BRIEF = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"


class OpenSearch:
    def __init__(self, folder, java_options, *settings):
        self.settings = settings
        self.folder, self.port = Path(folder), kept_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60)
        self._environment = {**os.environ, "OPENSEARCH_JAVA_OPTS": java_options}

    def start(self):
        self.launch()
        self.wait()

    def launch(self):
        with (self.folder / "output").open("a") as log:
            command = [SCRIPT, str(self.port), self.folder, *self.settings]
            self.process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)

    def wait(self):
        eventually(self._is_ready, 240)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def indexes(self, alias):
        return [*self.http.get(f"/{alias}-*/_settings/index.uuid").raise_for_status().json()]

    def _is_ready(self):
        assert self.process.poll() is None, (self.folder / "output").read_text()
        with suppress(httpx.TransportError):
            return self.http.get("/_cluster/health?wait_for_status=yellow").is_success
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0.3)
        return False


@contextmanager
def running_opensearch(java_options=BRIEF):
    need(shutil.which("micromamba"), "installing OpenSearch needs micromamba")
    # Root runs it as nobody, who cannot enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="sheaf-opensearch-") as folder:
        server = OpenSearch(folder, java_options)
        try:
            server.start()
            yield server
        finally:
            server.kill()
            server.http.close()


@contextmanager
def opensearch_cluster(data_nodes=2, witnesses=0, java_options=BRIEF):
    """Nodes that are starting: `wait` for each. A witness holds no data, and only votes."""
    need(shutil.which("micromamba"), "installing OpenSearch needs micromamba")
    ports = [kept_port() for _ in range(data_nodes + witnesses)]
    common = [
        "discovery.type=zen",
        f"discovery.seed_hosts={','.join(f'127.0.0.1:{port}' for port in ports)}",
        f"cluster.initial_cluster_manager_nodes={','.join(map(str, ports))}",
    ]
    with ExitStack() as stack:
        nodes = []
        for number, port in enumerate(ports):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sheaf-opensearch-"))
            own = [f"node.name={port}", f"transport.port={port}"]
            own += ["node.roles=cluster_manager"] * (number >= data_nodes)
            nodes.append(node := OpenSearch(folder, java_options, *common, *own))
            node.name = str(port)
            node.launch()
            stack.enter_context(closing(node.http))
            stack.callback(node.kill)
        yield nodes
