import json
from pathlib import Path

import pytest

RECIPES = Path(__file__).with_name("recipes")


@pytest.fixture
def recipe(python):
    """Runs a script of recipes/, and gives the results that each rank left."""

    def run(name, *arguments, ranks=None):
        run.printed = python(RECIPES / name, *arguments, ranks=ranks)
        assert not Path("went-online").exists(), Path("went-online").read_text()
        return [json.loads(path.read_text()) for path in sorted(Path().glob("results*.json"))]

    return run
