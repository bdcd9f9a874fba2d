"""Visitors have a rate limit behind any proxy, and programs on the machine itself have none."""

import socket
import sys
from collections import Counter
from contextlib import contextmanager

import httpx
import pytest

from tests.support.command import TOKEN, Sheaf, free_port
from tests.support.proxy import nginx

BURST = 3
SLOWLY = ("--rate-limit", 0.25)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Sheaf(tmp_path_factory.mktemp("up")).serve("up", *SLOWLY) as server:
        yield server


@contextmanager
def behind_nginx(server, settings=""):
    """Gives the proxy's URL."""
    port = free_port()
    location = f"location / {{ proxy_pass {server.url}; {settings} }}"
    with nginx(f"server {{ listen 127.0.0.1:{port}; {location} }}", port):
        yield f"http://127.0.0.1:{port}"


def refused(url, headers=lambda n: {}, address="127.0.0.1", times=20):
    """How many of so many searches get 429."""
    transport = httpx.HTTPTransport(local_address=address, verify=False)
    with httpx.Client(transport=transport, timeout=60) as client:
        answers = (client.get(f"{url}/v1/search", headers=headers(n)) for n in range(times))
        statuses = Counter(answer.status_code for answer in answers)
    assert statuses.keys() <= {200, 429}
    return statuses[429]


def test_a_minimal_proxy_pass_is_limited_by_default_and_local_programs_are_not(sheaf):
    with sheaf.serve("up") as server, behind_nginx(server) as proxy:
        assert refused(proxy, times=300)
        # nginx passes on whatever a visitor claims.
        for name in ("X-Forwarded-For", "X-Real-IP"):
            assert refused(proxy, lambda n, name=name: {name: f"192.0.2.{n}"}, times=100)
        assert not refused(proxy, lambda n: {"Authorization": f"Bearer {TOKEN}"})
        assert not refused(server.url, times=300)
        assert not refused(server.url.replace("127.0.0.1", "localhost"))
    assert server.log.read_text().count("share one rate limit") == 1


@pytest.mark.parametrize(
    "header",
    [
        "Host lists.example.org",
        "Host $http_host",
        "Via '1.1 front'",
        "X-Forwarded-Proto https",
        "X-Forwarded-For 127.0.0.1",
        "X-Forwarded-For unknown",
    ],
)
def test_any_sign_of_a_proxy_counts(server, header):
    with behind_nginx(server, f"proxy_http_version 1.1; proxy_set_header {header};") as proxy:
        assert refused(proxy) >= 10


@pytest.mark.skipif(sys.platform != "linux", reason="needs several loopback addresses")
@pytest.mark.parametrize(
    ("network", "header"),
    [
        (1, "X-Forwarded-For $proxy_add_x_forwarded_for"),
        (2, "X-Real-IP $remote_addr"),
        (3, "Forwarded 'for=$remote_addr;proto=http'"),
    ],
)
def test_visitors_that_the_proxy_names_have_a_limit_each(server, network, header):
    settings = f"proxy_set_header Host site{network}.example.org; proxy_set_header {header};"
    with behind_nginx(server, settings) as proxy:
        first, second = f"127.0.{network}.1", f"127.0.{network}.2"
        assert refused(proxy, address=first) >= 10
        assert not refused(proxy, address=second, times=BURST)
        assert refused(proxy, lambda n: {"X-Forwarded-For": f"192.0.2.{n}"}, first) >= 10


def test_with_a_public_url_a_proxy_needs_no_sign(sheaf):
    with (
        sheaf.serve("up", *SLOWLY, "--public-url", "https://lists.example.org") as server,
        behind_nginx(server, "proxy_http_version 1.1;") as proxy,
    ):
        assert refused(proxy) >= 10
        assert sheaf.json("search", "tide")["total"] == 0 and server.is_ready()


def test_a_local_benchmark_may_speak_http_1_0(server):
    url = httpx.URL(server.url)
    for _ in range(20):
        with socket.create_connection((url.host, url.port), 60) as client:
            client.sendall(b"GET /v1/search HTTP/1.0\r\nHost: %s\r\n\r\n" % url.netloc)
            assert client.recv(100).startswith(b"HTTP/1.1 200")
