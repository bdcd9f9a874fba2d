"""nginx with TLS in front of a server, configured as deploy/public has it."""

import shutil
import socket
import ssl
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import trustme

from tests.support.command import eventually
from tests.support.needs import need


@contextmanager
def nginx(server_block, port):
    need(shutil.which("nginx"), "nginx is not installed")
    with tempfile.TemporaryDirectory() as folder:
        paths = (
            f"{kind}_temp_path {folder};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        Path(folder, "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; events {{}}\n"
            f"http {{ {' '.join(paths)} access_log off; log_not_found off;\n"
            f"keepalive_requests 1000000; {server_block} }}"
        )
        with subprocess.Popen(["nginx", "-e", "stderr", "-c", f"{folder}/nginx.conf"]) as server:
            try:
                eventually(lambda: _listens(port))
                yield
            finally:
                server.terminate()


@contextmanager
def public_proxy(port, upstream):
    """Gives a client for https://127.0.0.1:PORT."""
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    with authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.tempfile() as pem:
        block = Path("deploy/public/nginx.conf").read_text()
        for shipped, ours in [
            ("listen 443", f"listen 127.0.0.1:{port}"),
            ("http://127.0.0.1:8700", upstream),
            ("/etc/ssl/sheaf.pem", pem),
            ("/etc/ssl/private/sheaf.key", pem),
        ]:
            block = block.replace(shipped, ours)
        with (
            nginx(block, port),
            httpx.Client(
                base_url=f"https://127.0.0.1:{port}", verify=context, timeout=60
            ) as client,
        ):
            yield client


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
