import pytest

from tests.support.index_fixture import IndexFixture


@pytest.fixture
def indexer(tmp_path):
    with IndexFixture(tmp_path / "shelf") as indexer:
        yield indexer


@pytest.fixture(scope="module")
def stocked(request, tmp_path_factory):
    """Holds the module's STOCK."""
    with IndexFixture(tmp_path_factory.mktemp("stocked")) as indexer:
        indexer.write(*request.module.STOCK)
        yield indexer
