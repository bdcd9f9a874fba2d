import shutil
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from tests.support.archive import Archive
from tests.support.browser import Visitor
from tests.support.command import Sheaf
from tests.support.harvester_fixture import HarvesterFixture
from tests.support.host import Host
from tests.support.needs import need

# No name resolves, so nothing leaves loopback whatever a page links to.
FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
LONGEST_FILES = [
    "test_opensearch.py",
    "test_kinds.py",
    "test_faults.py",
    "test_kafka.py",
    "test_admin_pages.py",
    "test_search_pages.py",
    "test_real_servers.py",
    "test_backup.py",
    "test_real_archivers.py",
    "test_commands.py",
    "test_failover.py",
    "test_erasure.py",
    "test_meaning.py",
    "test_promises.py",
]


def pytest_configure(config):
    # xdist would start the files with the most tests first, and so the slowest ones last.
    config.option.loadscopereorder = False


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Start the longest files first, then those with the most tests, so workers end together."""
    if hasattr(config, "workerinput"):
        ranks = {name: rank for rank, name in enumerate(LONGEST_FILES)}
        sizes = Counter(item.path for item in items)
        items.sort(key=lambda item: (ranks.get(item.path.name, len(ranks)), -sizes[item.path]))


@pytest.fixture
def host():
    with Host() as host:
        yield host


@pytest.fixture
def archive(host):
    return Archive(host)


@pytest.fixture
def sheaf(tmp_path):
    return Sheaf(tmp_path / "data")


@pytest.fixture
def harvester(tmp_path):
    with HarvesterFixture(tmp_path / "station") as harvester:
        yield harvester


# No wider than a module: Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    need(path := shutil.which("chromium"), "install Chromium: .ci/setup/chromium.sh")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def browse(chromium):
    """Opens a page in a new profile. The test fails if any page broke a rule of `Visitor`."""
    visitors = []

    def open(url, **options):
        visitors.append(Visitor(chromium, url, **options))
        return visitors[-1].page

    yield open
    for visitor in visitors:
        visitor.page.context.close()
    assert [fault for visitor in visitors for fault in visitor.faults] == []
