import pytest

from tests.support.index_fixture import IndexFixture


@pytest.fixture
def shelf(tmp_path):
    with IndexFixture(tmp_path / "shelf") as shelf:
        yield shelf


@pytest.fixture(scope="module")
def stocked(request, tmp_path_factory):
    """Holds the module's STOCK."""
    with IndexFixture(tmp_path_factory.mktemp("stocked")) as shelf:
        shelf.write(*request.module.STOCK)
        yield shelf
