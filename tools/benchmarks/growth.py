"""How CPU time grows with ten times the fields, or the files in a sample. Ten is linear."""

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sureload
from PIL import Image


def load(fields: dict[str, Any], rows: Any) -> None:
    with sureload.Loader({"root": ".", "fields": fields}, 4, samples=rows, log=None) as loader:
        for _ in loader:
            pass


def columns(count: int) -> None:
    names = [f"c{i}" for i in range(count)]
    Path("table.csv").write_text(",".join(names) + "\n" + (",".join("1" * count) + "\n") * 16)
    fields = {name: {"value": f"{{{name}}}"} for name in names}
    list(sureload.Loader({"samples": "table.csv", "fields": fields}, 4, log=None))


def files_as_fields(count: int) -> None:
    load({f"f{i}": {"path": f"{i}.npy"} for i in range(count)}, [{"n": "a"}] * 4)


def keys_of_one_file(count: int) -> None:
    arrays: dict[str, Any] = {f"k{i}": np.ones(2) for i in range(count)}
    np.savez("all.npz", **arrays)
    load({key: {"path": "{n}.npz", "key": key} for key in arrays}, [{"n": "all"}] * 4)


def photos_that_move_together(count: int) -> None:
    field = {"path": "{n}.png", "transform": [{"random_crop": 8}, "hflip"]}
    load({f"f{i}": field for i in range(count)}, [{"n": "photo"}] * 4)


def files_in_one_field(count: int) -> None:
    load({"x": {"paths": "{all}"}}, [{"all": [f"{i}.npy" for i in range(count)]}] * 4)


def seconds(work: Callable[[int], None], count: int) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work(count)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="the smaller number of them")
    count = parser.parse_args().count
    logging.getLogger("sureload").disabled = True
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for i in range(10 * count):
            np.save(f"{i}.npy", np.ones(3))
        noise = np.random.default_rng(0).integers(0, 255, (16, 16, 3), np.uint8)
        Image.fromarray(noise).save("photo.png")
        for work in (
            columns,
            files_as_fields,
            keys_of_one_file,
            photos_that_move_together,
            files_in_one_field,
        ):
            few, many = seconds(work, count), seconds(work, 10 * count)
            name = work.__name__.replace("_", " ")
            print(f"{name:28}{few:6.2f} s{many:7.2f} s{many / few:5.0f} times")


if __name__ == "__main__":
    main()
