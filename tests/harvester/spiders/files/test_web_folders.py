import pytest

from harvester.visit import FetchFailed
from tests.harvester.spiders.catalogues.providers import apache_listing, dav_listing, folder_pages
from tests.harvester.spiders.catalogues.servers import counts
from tests.support.host import Answer, LoggedRequest

FILES = {"a.md": "# One", "b.md": "# Two", "shelf/c.md": "# Three"}


def test_a_member_that_webdav_will_not_describe_removes_nothing(host, harvester):
    host.pages = folder_pages("/files/", FILES, dav_listing)
    harvester.harvest(f"{host.url}/files/")
    listing = host.pages["/files/"](LoggedRequest(0, "PROPFIND", "", {}, {}, b"")).body
    refused = "<D:response><D:href>/files/shelf</D:href><D:status>HTTP/1.1 403 No</D:status>"
    start = listing.index("<D:response><D:href>/files/shelf/")
    host.pages["/files/"] = Answer(f"{listing[:start]}{refused}</D:response></D:multistatus>", 207)
    result = harvester.harvest(f"{host.url}/files/")
    assert counts(result) == ("failed", 0, 0, 0)
    assert "403" in result.errors[0].reason


def test_links_that_leave_the_folder_are_not_followed(host, harvester):
    host.pages = folder_pages("/files/", FILES, apache_listing)
    links = '<a href="../secret.md">a</a><a href="%2e%2e/">b</a><a href="a%2F..%2F..%2Fs.md">c</a>'
    host.pages["/files/"] = host.pages["/files/"].replace("</pre>", f"{links}</pre>")
    assert counts(harvester.harvest(f"{host.url}/files/")) == ("complete", 3, 0, 0)
    assert all(path.startswith(("/files/", "/robots")) and ".." not in path for path in host.paths)


def test_a_folder_that_contains_itself_is_given_up(host, harvester):
    listing = apache_listing("/", {"loop/": None})
    host.pages = folder_pages("/files/", {**FILES, "loop/x.md": "x"}, apache_listing)
    host.fault = lambda visit: "/loop/" in visit.path and listing
    result = harvester.harvest(f"{host.url}/files/")
    assert counts(result) == ("partial", 3, 0, 0)
    assert "64 folders deep" in result.errors[0].reason


def test_an_ordinary_page_is_no_source(host, harvester):
    host.pages["/about/"] = '<html><title>About us</title><a href="team.html">Team</a></html>'
    with pytest.raises(FetchFailed, match="not an archive of any kind"):
        harvester.harvest(f"{host.url}/about/")
    assert {(visit.method, *visit.query) for visit in host.log} == {("GET",)}
