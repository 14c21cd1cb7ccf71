"""A row of results, and how rows are measured and shown."""

import html
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Sample = TypeVar("Sample")


@dataclass
class Row:
    work: str
    unit: str
    ours: list[float]
    peer_name: str
    peer: list[float]
    target: float | None  # for ours / peer; a row without one explains another
    higher_is_better: bool = False

    @property
    def ratio(self) -> float:
        """Round by round, since the machine drifts less within a round than between them."""
        return statistics.median(a / b for a, b in zip(self.ours, self.peer, strict=True))

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        return self.ratio >= self.target if self.higher_is_better else self.ratio <= self.target


def in_turn(rounds: int, *sides: Callable[[], Sample]) -> list[list[Sample]]:
    """Goes back and forth over the sides, so that neither drift nor order favours one."""
    samples: list[list[Sample]] = [[] for _ in sides]
    turns = list(zip(sides, samples, strict=True))
    for _ in range(rounds):
        for side, of_side in turns:
            of_side.append(side())
        turns.reverse()
    return samples


def column(samples: list[dict[str, float]], name: str) -> list[float]:
    return [sample[name] for sample in samples]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _figure(samples: list[float], unit: str) -> str:
    spread = f" ({_number(min(samples))} to {_number(max(samples))})" if len(samples) > 1 else ""
    return f"{_number(statistics.median(samples))} {unit}{spread}"


def _verdict(row: Row) -> str:
    if row.target is None:
        return ""
    bound = f"{'≥' if row.higher_is_better else '≤'} {row.target:.2f}"
    return f"{bound}, {'met' if row.met else '**missed**'}"


def table(rows: list[Row]) -> str:
    lines = ["| Work | isocache | Peer | Ratio | Target |", "|---|---|---|---|---|"]
    for row in rows:
        lines.append(
            f"| {row.work} | {_figure(row.ours, row.unit)} "
            f"| {row.peer_name}: {_figure(row.peer, row.unit)} "
            f"| {row.ratio:.2f} | {_verdict(row)} |"
        )
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """An SVG bar for each row: how many times better than its peer."""
    gains = [row.ratio if row.higher_is_better else 1 / row.ratio for row in rows]
    left, step, scale = 560, 26, 260 / max(*gains, 1)
    height = step * len(rows) + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {height}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="880" height="{height}" fill="#fff"/>',
        f'<text x="{left}" y="18" font-weight="bold">Times better than the peer</text>',
    ]
    for index, (row, gain) in enumerate(zip(rows, gains, strict=True)):
        y = 32 + index * step
        label = html.escape(f"{row.work}, against {row.peer_name}")
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{y}" width="{gain * scale:.0f}" height="18" '
            f'fill="{"#2a7ab9" if row.met else "#d9822b"}"/>',
            f'<text x="{left + max(gain, 1) * scale + 6:.0f}" y="{y + 13}">{gain:.2f}</text>',
        ]
    parts.append(f'<path d="M{left + scale:.0f} 26V{height - 20}" stroke="#222"/></svg>\n')
    return "\n".join(parts)
