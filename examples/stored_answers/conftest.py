"""Fixtures for testing against stored answers. Copy this file into your own tests."""

import json
from collections.abc import Callable, Iterator

import lockstep
import pytest

# After an @, a commit would keep a change on the hub from changing the answers.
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
    """Compares a value that JSON can hold with the one stored for this test."""
    path = request.path.parent / "answers" / f"{request.node.name}.json"

    def expect(answer: object) -> None:
        if request.config.getoption("--update-answers"):
            record = {"fingerprint": model.fingerprint, "answer": answer}
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        assert path.exists(), "no answer is stored yet; run pytest --update-answers"
        stored = json.loads(path.read_text(encoding="utf-8"))
        assert model.fingerprint == stored["fingerprint"], "the model or its settings have changed"
        assert answer == stored["answer"]

    return expect
