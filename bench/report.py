"""The results of compare.py, as Markdown tables and as a chart."""

from dataclasses import dataclass
from html import escape

PARITY = 0.05


@dataclass(frozen=True)
class Row:
    model: str
    work: str
    figures: list[float]  # Lockstep's, then each peer's
    less_is_better: bool = False
    ceiling: float | None = None

    @property
    def ratio(self) -> float:
        """Against the best peer; above 1 where Lockstep is better."""
        ours, *peers = self.figures
        return min(peers) / ours if self.less_is_better else ours / max(peers)


def line_of(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def table_line(row: Row) -> str:
    figures = [f"{figure:.0f}" if figure >= 100 else f"{figure:.1f}" for figure in row.figures]
    ratio = f"{row.ratio:.2f}" + (" (parity)" if abs(row.ratio - 1) <= PARITY else "")
    share = f"{row.figures[0] / row.ceiling:.0%}" if row.ceiling else ""
    return line_of([row.work, row.model, *figures, ratio, share])


def speed_table(engines: list[str], rows: list[Row]) -> str:
    header = ["Work", "Model", *engines, "Ratio", "Of the read ceiling"]
    rule = "|---|---|" + "--:|" * (len(header) - 2)
    return "\n".join([line_of(header), rule, *map(table_line, rows)])


def memory_table(engines: list[str], rows: list[Row]) -> str:
    lines = [line_of(["Work", "Model", *engines]), "|---|---|" + "--:|" * len(engines)]
    lines += [line_of([r.work, r.model, *(f"{x / 2**20:.0f}" for x in r.figures)]) for r in rows]
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """An SVG with a bar for each row's ratio."""
    left, width, top, step = 360, 330, 40, 20
    unit = width / max(row.ratio for row in rows)
    height = top + step * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 50}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">Lockstep against the faster peer</text>',
        f'<text x="{left + unit:.0f}" y="{top - 8}" text-anchor="middle">level</text>',
    ]
    for index, row in enumerate(rows):
        y = top + step * index
        length = round(row.ratio * unit)
        if index == 0 or row.work != rows[index - 1].work:
            parts.append(f'<text x="10" y="{y + 12}">{escape(row.work)}</text>')
        parts += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{escape(row.model)}</text>',
            f'<rect x="{left}" y="{y}" width="{length}" height="15" fill="#5b93cc"/>',
            f'<text x="{left + length + 5}" y="{y + 12}">{row.ratio:.2f}</text>',
        ]
    parts.append(f'<path d="M{left + unit:.0f} {top - 4}V{height - 8}" stroke="black"/>')
    return "\n".join([*parts, "</svg>\n"])
