"""Rates as a bar chart in SVG."""

from html import escape
from pathlib import Path

# The title of each group of bars, and each bar's name and rows a second.
Groups = dict[str, dict[str, float]]

WIDTH, LABELS_WIDTH, BAR_WIDTH_MAX, LINE = 720, 190, 420, 22
OURS, OTHERS = "#1f6feb", "#9aa4af"


def write_chart(path: Path, caption: str, groups: Groups) -> None:
    """Each group has its own scale, since only its bars were measured side by side."""
    parts, y = [text(12, LINE, caption)], LINE
    for title, rates in groups.items():
        y += LINE * 3 // 2
        parts.append(text(12, y, title, 'font-weight="bold"'))
        for name, rate in rates.items():
            y, width = y + LINE, BAR_WIDTH_MAX * rate / max(rates.values())
            colour = OURS if name.startswith("Heaviside") else OTHERS
            parts.append(text(LABELS_WIDTH - 8, y, name, 'text-anchor="end"'))
            parts.append(f'<rect x="{LABELS_WIDTH}" y="{y - 13}" width="{width:.1f}" height="17" fill="{colour}"/>')
            parts.append(text(LABELS_WIDTH + round(width) + 6, y, f"{float(f'{rate:.3g}'):,.0f}"))
    size = f'width="{WIDTH}" height="{y + LINE}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"]))


def text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
