import os

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests themselves run in parallel.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """Each test works in its own folder, and sees nothing of the user's models or boards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ESPTGPT_STATE", str(tmp_path / "state"))
    monkeypatch.delenv("GPT_MODEL_PATH", raising=False)
    monkeypatch.delenv("GPT_DATA_PATH", raising=False)
