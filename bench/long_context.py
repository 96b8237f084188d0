"""Charts time and memory from 4K to 256K tokens of context. Keep the machine idle.

Attention is timed at the published head shapes, by `sparse_bench`. Memory is that of a whole run of
`lockstep bench` on a tiny qwen4_exp, which fills the context first.
"""

import argparse
import json
import math
import subprocess
from pathlib import Path

from report import line_of

LENGTHS = [4096 << doublings for doublings in range(7)]
MODEL = Path(__file__).resolve().parents[1] / "tests/fixtures/gguf/qwen4_exp.gguf"
COLOURS = ["#999999", "#2b6cb0"]
WIDTH, HEIGHT = 400, 260


def output_of(*words: object) -> dict[str, float]:
    figures: dict[str, float] = json.loads(subprocess.check_output([str(word) for word in words]))
    return figures


def panel(left: int, title: str, lines: dict[str, list[float]]) -> list[str]:
    """Both axes are logarithmic."""
    logs = [math.log(value) for values in lines.values() for value in values]
    xs = [left + 35 + 50 * index for index in range(len(LENGTHS))]
    parts = [f'<text x="{left + 10}" y="20" font-weight="bold">{title}</text>']
    for x, length in zip(xs, LENGTHS, strict=True):
        parts.append(f'<text x="{x}" y="{HEIGHT - 8}" text-anchor="middle">{length >> 10}K</text>')
    for row, ((name, values), colour) in enumerate(zip(lines.items(), COLOURS, strict=True)):
        ys = [
            215 - 165 * (math.log(value) - min(logs)) / (max(logs) - min(logs)) for value in values
        ]
        label = f'x="{xs[-1] + 6}" y="{ys[-1] + 12 * row - 2:.0f}" fill="{colour}"'
        points = " ".join(f"{x},{y:.0f}" for x, y in zip(xs, ys, strict=True))
        parts += [
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>',
            f'<text x="{left + 10}" y="{42 + 16 * row}" fill="{colour}">{name}</text>',
            f"<text {label}>{values[-1]:.1f}</text>",
        ]
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()

    times: dict[str, list[float]] = {"dense": [], "sparse": []}
    sizes: dict[str, list[float]] = {"peak": [], "state": []}
    print(
        line_of(["Tokens", "Dense, ms", "Sparse, ms", "Ratio", "Decode, ms", "State", "The rest"])
    )
    for length in LENGTHS:
        attention = output_of(options.build / "sparse_bench", length)
        words = ["--ctx", length, "--depth", length - 32, "--prompt", 0, "--generate", 32, "--json"]
        run = output_of(options.build / "lockstep", "bench", MODEL, *words)
        dense, sparse = (1e3 * attention[f"{name}_seconds"] for name in times)
        peak, state = run["peak_memory_bytes"] / 2**20, run["kv_bytes"] / 2**20
        for values, value in zip(
            [*times.values(), *sizes.values()], (dense, sparse, peak, state), strict=True
        ):
            values.append(value)
        figures = dense, sparse, dense / sparse, 1e3 / run["decode_tokens_per_second"], state
        print(line_of([f"{length:,}", *(f"{x:.2f}" for x in (*figures, peak - state))]), flush=True)

    if options.chart:
        parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * WIDTH}" height="{HEIGHT}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *panel(0, "One layer's attention in a decode step, ms", times),
            *panel(WIDTH, "Memory of a tiny qwen4_exp, MiB", sizes),
        ]
        options.chart.write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
