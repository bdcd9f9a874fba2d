"""Spiders from plugins, right and wrong."""

import pytest

from harvester.registry import spider_classes
from sheaf.errors import SheafError

SPIDER = """
from harvester.spider import Spider

class Plugin(Spider):
    kind, rank = "logbook", 0

    @classmethod
    async def recognise(cls, probe):
        return None

    def listing(self, volume, visit, state):
        raise NotImplementedError
"""
WRONG = {
    "No module named 'absent'": "import absent",
    "SyntaxError": "class",
    "SystemExit": "raise SystemExit(3)",
    "no subclass": "class Plugin: kind = 'logbook'",
    "no kind": SPIDER.replace('kind, rank = "logbook", 0', "rank = 0"),
    "'pipermail' is taken": SPIDER.replace("logbook", "pipermail"),
    "rank is no number": SPIDER.replace(", 0", ", 'first'"),
    "lacks listing": SPIDER.replace("def listing", "def lsiting"),
    "KeyError('tide')": SPIDER.replace("return None", "return {}['tide']"),
    "answered 404": SPIDER.replace("return None", "await probe.visit.get(probe.url + 'log.json')"),
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source):
        module = tmp_path.name  # Another one for each test, since imports are cached.
        (info := tmp_path / "site/logbook-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Name: logbook\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[sheaf.spiders]\nlogbook = {module}:Plugin\n")
        (info.parent / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)
        spider_classes.cache_clear()

    yield install
    spider_classes.cache_clear()


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_plugin_is_named_and_stops_no_harvest(install, harvester, archive, caplog, cause):
    install(WRONG[cause])
    assert harvester.harvest(archive.fill(1, 2).url).added == 2
    (warning,) = [line for line in caplog.messages if line.startswith("The plugin logbook (")]
    assert cause in warning


def test_a_task_of_the_failing_plugins_own_kind_gets_the_error(install, harvester, archive):
    install(WRONG["KeyError('tide')"])
    with pytest.raises(SheafError, match=r"The plugin logbook .* KeyError\('tide'\)"):
        harvester.harvest(archive.fill(1, 1).url, kind="logbook")


def test_a_right_plugin_takes_its_rank_in_silence(install, caplog):
    install(SPIDER)
    assert next(iter(spider_classes())) == "logbook"
    assert not caplog.messages
