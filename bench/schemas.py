"""Measures what constrained decoding costs, as a share of decode speed through the server.

Each constrained answer is paired with a free one of the same length, in mirrored order. Answers are
short, so that every one pays for its grammar's first visits. Keep the machine idle.
"""

import argparse
import statistics
from pathlib import Path

from servers import Client, Json, serving

RECORD: Json = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 24},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["author", "editor", "reader"]},
        "code": {"type": "string", "pattern": "^[a-z]{4,12}-[0-9]{3}$"},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 12}, "maxItems": 3},
    },
    "required": ["name", "age", "role", "code", "tags"],
    "additionalProperties": False,
}
SCHEMAS: dict[str, Json] = {
    "A list of records": {"type": "array", "items": RECORD, "minItems": 50},
    "One long string": {"type": "string", "minLength": 2000},
}
TOKENS = 48


def speed(client: Client, schema: Json | None, seed: int, temperature: float) -> float:
    form = schema and {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    reply = client.chat(
        [{"role": "user", "content": f"case {seed}"}],
        response_format=form,
        max_tokens=TOKENS,
        ignore_eos=True,
        seed=seed,
        temperature=temperature,
        top_k=20,
    )
    return float((reply["usage"]["completion_tokens"] - 1) / reply["timings"]["completion_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--lockstep", default="build/release/lockstep")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--temperature", type=float, default=1)
    options = parser.parse_args()

    with serving([options.lockstep, "serve", options.model, "--draft", "none"]) as client:
        speed(client, RECORD, 0, options.temperature)
        for name, schema in SCHEMAS.items():
            ratios, plain = [], []
            for seed in range(options.rounds):
                free, held, held_again, free_again = (
                    speed(client, each, seed, options.temperature)
                    for each in (None, schema, schema, None)
                )
                ratios.append((held + held_again) / (free + free_again))
                plain += [free, free_again]
            print(
                f"{name}: {statistics.median(ratios):.3f} of {statistics.median(plain):.1f}"
                f" tokens/s (rounds from {min(ratios):.3f} to {max(ratios):.3f})"
            )


if __name__ == "__main__":
    main()
