import pytest


@pytest.fixture
def source(request, host, tmp_path):
    (tmp_path / "source").mkdir()
    source = request.param(host, tmp_path / "source")
    for month in (1, 2, 3):
        for day in (2, 9, 16, 23):
            source.add(f"2015-{month:02}-{day:02}T12:00")
    source.publish()
    return source


@pytest.fixture
def task(source, harvester):
    return harvester.task(source.address, name="sample", retries=0, **source.fields)
