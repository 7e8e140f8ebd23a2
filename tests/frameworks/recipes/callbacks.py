"""Trains with the manual's lines for a callback, and leaves what was logged."""

import json
import logging
import os
import sys
from pathlib import Path

import manual
import sureload.torch
import torch
from tiny import Classifier, Photos

RANKS = int(os.environ.get("WORLD_SIZE", 1))
logged, said = [], []


class Listener(logging.Handler):
    def emit(self, record):
        said.append(record.getMessage())


def under_lightning():
    import lightning
    from with_lightning import QUIET, Data, Module

    class Logger(lightning.pytorch.loggers.logger.DummyLogger):
        def log_metrics(self, metrics, step=None):
            logged.append(dict(metrics, step=step))

    options = QUIET | {"max_epochs": 2, "logger": Logger(), "log_every_n_steps": 3}
    options |= {"devices": RANKS, "reload_dataloaders_every_n_epochs": 1}
    names = {"lightning": lightning, "trainer_options": options}
    exec(manual.framework_lines("Logging", 0), names)
    names["trainer"].fit(Module(nan_at=[2, 3]), Data(batch_size=4 // RANKS))


def under_trainer():
    import transformers
    from with_trainer import arguments

    class Reporter(transformers.TrainerCallback):
        def on_log(self, args, state, control, logs, **others):
            logged.append(dict(logs, step=state.global_step))

    options = {"logging_steps": 1, "gradient_accumulation_steps": 8 // RANKS}
    trainer = transformers.Trainer(
        Classifier(nan_at=[2, 3]),
        arguments(per_device_train_batch_size=1, **options),
        train_dataset=Photos(),
        callbacks=[Reporter()],
    )
    exec(manual.framework_lines("Logging", 1), {"trainer": trainer})
    trainer.train()


if RANKS > 1:
    torch.distributed.init_process_group("gloo")
logging.getLogger("sureload").addHandler(Listener())
if sys.argv[2] == "guarded":
    sureload.torch.install(policy="skip" if sys.argv[1] == "lightning" else "replace", seed=0)
globals()[f"under_{sys.argv[1]}"]()
Path(f"results{os.environ.get('RANK', 0)}.json").write_text(json.dumps([logged, said]))
