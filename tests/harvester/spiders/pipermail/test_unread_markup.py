"""Pages that link to posts in a form that Sheaf cannot read."""

import pytest


@pytest.mark.parametrize(
    ("ending", "old", "new"),
    [("thread.html", "<LI>", "<P>"), ("index.html", "/thread.html", "/date.html")],
)
def test_they_are_not_an_empty_archive(archive, harvester, host, ending, old, new):
    archive.fill(1, 2)
    task = harvester.task(archive.url)
    for path, page in host.pages.items():
        if path.endswith(ending):
            host.pages[path] = page.replace(
                *(x if type(page) is str else x.encode() for x in (old, new))
            )
    result = harvester.harvest(task)
    assert (result.status, result.added) == ("failed", 0)
    assert "thread.html" in result.errors[0].reason
