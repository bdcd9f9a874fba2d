import re
from pathlib import Path

from protego import Protego

from tests.support.command import TOKEN, eventually, free_port
from tests.support.proxy import public_proxy


def test_the_shipped_configuration_serves_under_a_prefix_with_tls(sheaf, archive):
    port = free_port()
    settings = Path("deploy/public/sheaf.toml").read_text()
    settings = settings.replace(
        "https://lists.example.org/pipermail/keepers/", archive.fill(1, 2).url
    )
    settings = settings.replace("lists.example.org", f"127.0.0.1:{port}")
    (sheaf.data / "sheaf.toml").write_text(settings + "delay = 0\n")
    with sheaf.serve("up") as server, public_proxy(port, server.url) as visitor:
        eventually(lambda: server.total("lantern") == 2)
        page = visitor.get("/search/?q=lantern").raise_for_status().text
        links = set(re.findall(r'(?:href|src|action)="(/[^"]*)"', page.replace("&amp;", "&")))
        assert len(links) > 5
        for link in links:
            assert link.startswith("/search/") and visitor.get(link).is_success, link
        robots = Protego.parse(visitor.get("/robots.txt").text)
        assert not any(robots.can_fetch(f"/search/{path}", "any") for path in ("?q=a", "v1/export"))
        assert visitor.get("/search/v1/status").status_code == 401
        owner = {"Authorization": f"Bearer {TOKEN}"}
        assert visitor.get("/search/v1/status", headers=owner).json()["documents"] == 2
        assert "/search/openapi.json" in visitor.get("/search/docs").text
        assert visitor.get("/search/openapi.json").json()["servers"] == [{"url": "/search"}]
