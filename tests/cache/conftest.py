import sys
from pathlib import Path

import pytest
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parent.parent / "recipes"))


@pytest.fixture
def photos(tmp_path):
    """Writes JPEGs of several sizes and samplings. Gives a spec that crops them at random."""
    from recipe_tools import photo

    def write(count=12, first=0):
        (tmp_path / "data").mkdir(exist_ok=True)
        for i in range(first, first + count):
            picture = Image.fromarray(photo(200 + 7 * (i % 9), 300 - 5 * (i % 9), seed=i))
            picture.save(tmp_path / f"data/{i:03}.jpg", quality=97, subsampling=i % 3)
        field = {"path": "{n}.jpg", "transform": [{"random_resized_crop": 32}]}
        return {"root": "data", "fields": {"x": field}}

    return write
