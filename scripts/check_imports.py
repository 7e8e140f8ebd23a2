"""Holds each Python folder to the line "May import: ..." in its docstring, and finds circles.

Usage: check_imports.py FOLDER_THAT_HOLDS_THE_PACKAGE
"""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import grimp

PACKAGE = "sureload"


def _folder_of(module: str, folders: dict[str, Path]) -> str:
    return module if module in folders else module.rpartition(".")[0]


def find_faults(source: Path) -> Iterator[str]:
    sys.path.insert(0, str(source))
    graph = grimp.build_graph(PACKAGE, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    paths = (path for path in (source / PACKAGE).rglob("*.py") if path.parent.name != "_startup")
    folders = {".".join(path.parent.relative_to(source).parts): path.parent for path in paths}
    for folder, path in sorted(folders.items()):
        head = path / "__init__.py"
        text = ast.get_docstring(ast.parse(head.read_text())) if head.exists() else None
        if not (rule := re.fullmatch(r"(?s)\S.*\n\nMay import: (.*)\.", text or "")):
            yield f'{head} must say its job and then, in a paragraph of its own, "May import: ..."'
            continue
        allowed = {
            name for name in folders if name.rpartition(".")[2] in re.findall(r"\w+", rule[1])
        }
        # The files at the package's top are what all folders share.
        allowed |= {folder, PACKAGE}
        for module in sorted(each for each in imports if _folder_of(each, folders) == folder):
            for other in sorted(imports[module]):
                if _folder_of(other, folders) not in allowed:
                    yield f"{module} imports {other}, which {head} does not allow"
    by_folder: dict[str, set[str]] = {folder: set() for folder in folders}
    for module, others in imports.items():
        own = _folder_of(module, folders)
        by_folder[own] |= {_folder_of(other, folders) for other in others} - {own, PACKAGE}
    # `from sureload import _native` names a module that only the build makes.
    by_module = {module: others - {PACKAGE} for module, others in imports.items()}
    for edges in (by_module, by_folder):
        try:
            graphlib.TopologicalSorter(edges).prepare()
        except graphlib.CycleError as circle:
            yield f"import circle: {' <- '.join(circle.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1]))) or None)
