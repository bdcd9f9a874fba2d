"""The cookies of a task that logs in."""

import asyncio

from harvester.fetch.http import WebResources
from harvester.task import Task
from harvester.visit import Request, RequestPriority
from tests.support.host import Answer

MAILMAN = "keepers+user+north--at--example.org=280200000069e1:a%40b"


def test_a_cookie_keeps_to_its_path_scheme_and_lifetime(host, tmp_path):
    cookies = {
        "/mailman/login": f"{MAILMAN}; Path=/mailman/; Version=1",
        "/mailman/secure": "secret=1; Path=/; Secure",
        "/mailman/foreign": "foreign=1; Path=/; Domain=example.org",
        "/elsewhere": "",
        "/mailman/logout": f"{MAILMAN}; Path=/mailman/; Max-Age=0",
        "/mailman/after": "",
    }
    for path, cookie in cookies.items():
        host.pages[path] = Answer("", 200, {"Set-Cookie": cookie} if cookie else {})

    async def visit_all():
        web = WebResources(tmp_path / "gate.db")
        task = Task(address=host.url, delay=0, username="north", password="lantern")
        fetcher = web.fetcher(task, [f"{host.url}/"], True)
        for path in cookies:
            await fetcher.fetch(Request(host.url + path), RequestPriority())
        await web.close()

    asyncio.run(visit_all())
    sent = [visit.headers["Cookie"] for visit in host.log if visit.path in cookies]
    assert sent == [None, MAILMAN, MAILMAN, None, MAILMAN, None]
