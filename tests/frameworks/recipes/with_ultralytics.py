import os
from pathlib import Path

Path("settings/Ultralytics").mkdir(parents=True, exist_ok=True)
Path("settings/Ultralytics/Arial.ttf").touch()  # Else it fetches one. No plot is drawn.
os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=os.path.abspath("settings"))

import ultralytics.utils.callbacks  # noqa: E402

HEADING = "ultralytics"
VARIANTS = [{}]
losses = []
ultralytics.utils.callbacks.default_callbacks["on_train_batch_end"].append(
    lambda trainer: losses.append(trainer.loss.item())
)


def train(run):
    for path in Path().glob("*/*/*.jpg"):
        path.with_suffix(".txt").write_text(f"{int('dog' in str(path))} 0.5 0.5 0.4 0.6\n")
    Path("data.yaml").write_text(
        f"path: {os.getcwd()}\ntrain: photos\nval: held_out\nnames: [cat, dog]\n"
    )
    options = {"imgsz": 64, "batch": 4, "device": "cpu", "plots": False, "amp": False}
    losses.clear()
    run(ultralytics=ultralytics, train_options=options | {"project": os.path.abspath("out")})
    return losses[:]
