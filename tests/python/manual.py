"""The code that the manual shows."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks(path, language, heading=None):
    text = (ROOT / path).read_text()
    if heading:
        text = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def framework_lines(heading, number=0):
    return blocks("docs/frameworks.md", "python", heading)[number]
