"""The manual names every command, option, field, kind and route, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from harvester.registry import spider_classes
from harvester.task import Task
from sheaf_cli.config import options_of
from sheaf_cli.main import build
from tests.support.command import eventually

PAGES = [Path("README.md"), Path("CHANGELOG.md"), *sorted(Path("docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def undocumented(names):
    return sorted(
        name for name in set(names) if not re.search(rf"{re.escape(name)}(?![\w-])", MANUAL)
    )


def test_every_command_and_option_is_documented():
    options = list(options_of(build()))
    assert undocumented(" ".join(["sheaf", *words]) for words, _, _ in options) == []
    assert undocumented(option.opts[0] for _, _, option in options) == []


def test_every_task_field_kind_and_setting_is_documented():
    settings = [
        name for kind in spider_classes().values() for name in kind.Settings.__struct_fields__
    ]
    assert undocumented(f"`{name}" for name in [*Task.__struct_fields__, *spider_classes()]) == []
    assert [name for name in settings if not re.search(rf"`(--setting )?{name}[`=]", MANUAL)] == []


@pytest.mark.parametrize("command", [["up"], ["rendezvous", "--multicast", "off"]])
def test_every_route_is_documented(sheaf, command):
    with sheaf.serve(*command) as server:
        paths = server.anonymous.get("/openapi.json").json()["paths"]
        assert server.anonymous.get("/docs").is_success
    assert "/healthz" in paths and undocumented(paths) == []


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]


def test_the_readmes_examples_run(sheaf, archive):
    """Against an archive of our own. scripts/sheaf only installs the command, then runs it."""
    archive.post("The fog signal stalls.", at="2019-01-02T00:00")
    archive.publish()
    sheaf.environment["SHEAF_DELAY"] = "0"
    readme = (
        PAGES[0].read_text().replace("https://lists.example.org/pipermail/keepers/", archive.url)
    )
    examples = re.findall(r"^(?:scripts/)?sheaf (.*)", readme, re.M)
    assert len(examples) >= 4
    for arguments in (shlex.split(example, comments=True) for example in examples):
        if arguments[0] in ("demo", "up"):
            with sheaf.serve(*arguments) as server:
                eventually(lambda server=server: server.total("fog signal"))
        else:
            assert "keepers" in sheaf.run(*arguments).stdout


def test_the_first_page_leads_from_a_harvest_to_a_restored_site(sheaf, archive):
    archive.post("The fog signal stalls.", at="2019-01-02T00:00")
    archive.publish()
    page = Path("docs/getting-started.md").read_text()
    page = page.replace("https://lists.example.org/pipermail/keepers/", archive.url)
    (sheaf.data / "sheaf.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    sheaf.environment.pop("SHEAF_DATA")
    sheaf.environment["SHEAF_DELAY"] = "0"
    harvest, search, up, *later = (
        shlex.split(line, comments=True) for line in re.findall(r"^sheaf (.*)", page, re.M)
    )
    sheaf.run(*harvest)
    assert "stalls" in sheaf.run(*search).stdout
    with sheaf.serve(*up) as server:
        for arguments in later:
            sheaf.run(*arguments)
        path = re.search(r"^curl 'http://127.0.0.1:8700(.*)'", page, re.M)[1]
        assert server.anonymous.get(path).json()["total"] == 1
    sheaf.run("restore", later[-1][-1], "--data", "service")
    assert "stalls" in sheaf.run(*search, "--data", "service").stdout


def test_the_architecture_names_real_paths():
    page = Path("docs/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", page)
    assert len(paths) > 20 and [path for path in paths if not Path(path).exists()] == []
