"""The documented use of the C++ Engine, on a real model."""

import re
import subprocess


def test_a_second_turn_is_answered_and_reuses_the_first(build, hub_model):
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    output = subprocess.check_output([build / "engine_example", model], text=True, timeout=300)
    assert "Paris" in output
    assert "Rome" in output
    first, second = [tuple(map(int, pair)) for pair in re.findall(r"(\d+) of (\d+) cached", output)]
    assert first[0] == 0
    assert first[1] < second[0] < second[1]
