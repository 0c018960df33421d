import pytest
from hypothesis import HealthCheck, settings
from gputree.backends import binning
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
settings.load_profile("seeded")
@pytest.fixture
def backend(): return "cpu"
@pytest.fixture
def binning_small_tables(monkeypatch):
    monkeypatch.setattr(binning, "EXHAUSTIVE_ROWS", 0)
