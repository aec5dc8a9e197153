"""Draws docs/gpu.svg from the speed-ups in the GPU tables of docs/performance.md."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LEFT, UNIT, ROW, TOP, WIDTH = 200, 60, 22, 40, 760


def speedups() -> list[tuple[str, float]]:
    section = (DOCS / "performance.md").read_text().partition("## GPU")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| ([^|]+) \|[^|]+\|[^|]+\| ([\d.]+)x \|", section, re.MULTILINE)
    return [(name, float(ratio)) for name, ratio in rows]


def draw(rows: list[tuple[str, float]]) -> str:
    bottom = TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="14">Speed-up over the best of PyTorch: H100, fp16</text>',
    ]
    for i, (name, ratio) in enumerate(rows):
        y = TOP + ROW * i
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{ratio * UNIT:.0f}" height="16" fill="#2f6fb0"/>',
            f'<text x="{LEFT + ratio * UNIT + 6:.0f}" y="{y + 12}">{ratio}x</text>',
        ]
    parts += [
        f'<path d="M{LEFT + UNIT} {TOP - 4}V{bottom}" stroke="#e08a1e" stroke-width="2"/>',
        f'<text x="{LEFT + UNIT}" y="{bottom + 16}" text-anchor="middle">PyTorch</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "gpu.svg").write_text(draw(speedups()))
