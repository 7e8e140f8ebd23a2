"""Generates a small camera, mask and lidar dataset, or damages it.

python make_data.py generate FOLDER    writes FOLDER/drive.yaml and FOLDER/data
python make_data.py damage FOLDER      breaks six of its files
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 96, 128
COLORS = np.array([[120, 170, 230], [90, 90, 95], [200, 40, 40]], np.uint8)  # sky, road, car


def write_frame(route: Path, frame: str, rng: np.random.Generator) -> None:
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    horizon, left = rng.integers(30, 60), rng.integers(0, WIDTH - 30)
    mask[horizon:] = 1
    mask[horizon : horizon + 20, left : left + 30] = 2
    rgb = COLORS[mask] + rng.normal(0, 8, (HEIGHT, WIDTH, 3))
    Image.fromarray(rgb.clip(0, 255).astype(np.uint8)).save(route / "rgb" / f"{frame}.jpg")
    labels = Image.fromarray(mask)
    labels.putpalette(COLORS.tobytes())
    labels.save(route / "semantics" / f"{frame}.png")
    points = rng.uniform([-80, -80, -3, 0], [80, 80, 5, 1], (rng.integers(900, 1100), 4))
    points.astype(np.float32).tofile(route / "lidar" / f"{frame}.bin")


def generate(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for town in range(1, 5):
        route = folder / "data" / f"town{town:02}"
        for sensor in ("rgb", "semantics", "lidar"):
            (route / sensor).mkdir(parents=True)
        for frame in range(50):
            write_frame(route, f"{frame:04}", rng)
    shutil.copy(Path(__file__).with_name("drive.yaml"), folder)
    # The recording itself has a flaw, so the manifest will vouch for it: some beams gave NaN.
    sweep = folder / "data/town02/lidar/0011.bin"
    points = np.fromfile(sweep, np.float32).reshape(-1, 4)
    points[500:507] = np.nan
    points.tofile(sweep)
    # And one mask was saved with another tool's class ids.
    Image.fromarray(np.full((HEIGHT, WIDTH), 7, np.uint8)).save(
        folder / "data/town03/semantics/0042.png"
    )


def damage(folder: Path) -> None:
    data = folder / "data"
    for name in ("town01/rgb/0007.jpg", "town04/semantics/0039.png"):
        whole = (data / name).read_bytes()
        (data / name).write_bytes(whole[: len(whole) * 2 // 3])
    (data / "town02/rgb/0020.jpg").write_text("<!DOCTYPE html><title>503</title>")
    (data / "town03/lidar/0003.bin").unlink()
    (data / "town04/lidar/0012.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    # One flipped bit, which only a checksum can find.
    flipped = bytearray((data / "town01/lidar/0033.bin").read_bytes())
    flipped[1000] ^= 1
    (data / "town01/lidar/0033.bin").write_bytes(flipped)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["generate", "damage"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    {"generate": generate, "damage": damage}[arguments.action](arguments.folder)
