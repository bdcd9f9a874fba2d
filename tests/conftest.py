import pytest
from hypothesis import HealthCheck, settings

from tests.support.archive import Archive
from tests.support.command import Sheaf
from tests.support.host import Host
from tests.support.station import Station

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
def station(tmp_path):
    with Station(tmp_path / "station") as station:
        yield station
