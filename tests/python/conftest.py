"""Fixtures that locate the build, the optional test data and the real models."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def build():
    """The folder with `lockstep` and the drivers from tests/tools."""
    return Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build" / "release"))


@pytest.fixture(scope="session")
def test_data():
    """Third-party chat templates and vocabularies, which are not part of the project."""
    folder = os.environ.get("LOCKSTEP_TEST_DATA")
    if not folder:
        pytest.skip("LOCKSTEP_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def hub_model():
    """Maps a hub id to a local folder, fetched by the reference client."""
    from huggingface_hub import snapshot_download

    def fetch(name):
        patterns = ["*.json", "model.safetensors"]
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*"))

    return fetch
