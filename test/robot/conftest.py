import pytest

from test.scenes import replayed, scene


@pytest.fixture(scope="package")
def clean(engine, tmp_path_factory):
    return replayed(tmp_path_factory.mktemp("clean"), scene(), engine)


@pytest.fixture
def replay(engine, tmp_path):
    return lambda entries, **parameters: replayed(tmp_path, entries, engine, **parameters)
