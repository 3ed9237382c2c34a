import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def store_home(tmp_path_factory, monkeypatch):
    """Each test has a store of its own."""
    home = tmp_path_factory.mktemp("home") / "store"
    monkeypatch.setenv("CRASHTRIAGE_HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    return home
