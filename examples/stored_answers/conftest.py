"""Fixtures for testing against stored answers. Copy this file into your own tests."""

import itertools
import json
import re
from collections.abc import Callable, Iterator

import lockstep
import pytest

# Add @COMMIT to keep to one version. Without it, a new upload shows as another fingerprint.
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--update-answers", action="store_true", help="store what the model says now")


@pytest.fixture(scope="session")
def model() -> Iterator[lockstep.Model]:
    with lockstep.Model(MODEL, quant="q8_0", date="2026-01-01") as loaded:
        yield loaded


@pytest.fixture
def expect_stored(
    request: pytest.FixtureRequest, model: lockstep.Model
) -> Callable[[object], None]:
    """Compares a value that JSON can hold with the one stored for this call of this test."""
    test = re.sub(r"[^\w-]+", ".", f"{request.path.stem}.{request.node.nodeid.partition('::')[2]}")
    calls = itertools.count(1)

    def expect(answer: object) -> None:
        path = request.path.parent / "answers" / f"{test}.{next(calls)}.json"
        text = json.dumps({"fingerprint": model.fingerprint, "answer": answer}, indent=2) + "\n"
        if request.config.getoption("--update-answers"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        assert path.exists(), "no answer is stored yet; run pytest --update-answers"
        found, stored = json.loads(text), json.loads(path.read_text(encoding="utf-8"))
        assert found["fingerprint"] == stored["fingerprint"], "the model or its settings changed"
        assert found["answer"] == stored["answer"]

    return expect
