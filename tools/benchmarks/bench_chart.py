"""Draws the benchmark's ratios as an SVG bar chart."""

import html

_ROW, _LEFT, _WIDTH = 20, 370, 400


def draw(bars: list[tuple[str, str, float]]) -> str:
    """Each bar is a workload, a loader, and its speed relative to that workload's first loader."""
    longest = max(ratio for _, _, ratio in bars)
    title = "Speed, relative to the first loader of each workload"
    parts = [f'<text x="10" y="20" font-weight="bold">{title}</text>']
    y, previous = 26, ""
    for workload, loader, ratio in bars:
        if workload != previous:
            y += 10
            parts.append(f'<text x="10" y="{y + 13}" font-weight="bold">{workload}</text>')
        previous, length = workload, round(_WIDTH * ratio / longest)
        colour = "#1f6fb5" if loader.startswith("sureload") else "#9aa3ab"
        parts.append(
            f'<text x="{_LEFT - 8}" y="{y + 13}" text-anchor="end">{html.escape(loader)}</text>'
            f'<rect x="{_LEFT}" y="{y + 2}" width="{length}" height="{_ROW - 5}" fill="{colour}"/>'
            f'<text x="{_LEFT + length + 6}" y="{y + 13}">{ratio:.2f}</text>'
        )
        y += _ROW
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _WIDTH + 50}" height="{y + 10}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])
