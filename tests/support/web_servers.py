"""Real web servers on loopback."""

import shutil
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.command import eventually, free_port
from tests.support.needs import need


@contextmanager
def web_server(command, port):
    with subprocess.Popen(command) as process, httpx.Client() as client:
        client.base_url = f"http://127.0.0.1:{port}"

        def is_up():
            assert process.poll() is None
            try:
                return client.get("/")
            except httpx.TransportError:
                return False

        try:
            eventually(is_up)
            yield client
        finally:
            process.terminate()


def nginx(folder, server, http=""):
    need(program := shutil.which("nginx"), "install nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    port, scratch = free_port(), "".join(f"{kind}_temp_path {folder}/t;" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; "
        f"{scratch} {http} server {{ listen 127.0.0.1:{port}; {server} }} }}"
    )
    return web_server([program, "-e", "stderr", "-c", folder / "nginx.conf"], port)
