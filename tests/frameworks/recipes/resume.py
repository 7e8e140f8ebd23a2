"""Trains whole and from checkpoints, and leaves the batches of each run."""

import json
import os
import sys
from pathlib import Path

import manual
import sureload.torch
import tiny
import torch
from tiny import Classifier, Photos

RANKS = int(os.environ.get("WORLD_SIZE", 1))
STEPS = 4
BATCH = 4 // RANKS


def under_lightning():
    import lightning
    from with_lightning import QUIET, Data, Module

    def fit(checkpoint, saving, **options):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            "resumed" if checkpoint else "saved", "{step}", save_top_k=-1, **saving
        )
        saver._enable_version_counter = False
        module = Module()
        trainer = lightning.Trainer(
            max_epochs=3, callbacks=saver, devices=RANKS, **QUIET, **options
        )
        trainer.fit(module, Data(batch_size=BATCH), ckpt_path=checkpoint)
        return module.model.seen

    sureload.torch.install(seed=0)
    for options in ({}, {"reload_dataloaders_every_n_epochs": 1}):
        for saving, steps in (({"every_n_train_steps": 2}, [4, 6]), ({}, [4, 8])):
            whole = fit(None, saving, **options)
            for step in steps:
                tiny.seed_all(step)
                yield whole, step, fit(f"saved/step={step}.ckpt", saving, **options)


def under_accelerate():
    import accelerate

    def train(first_epoch, done):
        model, accelerator = Classifier(), accelerate.Accelerator(cpu=True)
        names = {"dataset": Photos(), "train_step": tiny.stepper(model), "done": done}
        lines = manual.framework_lines("Epochs and resuming").replace(", 4,", f", {BATCH},")
        exec(lines, globals() | names | {"accelerator": accelerator, "first_epoch": first_epoch})
        return model.seen

    whole = train(0, 0)
    for step in (1, 4, 6):
        tiny.seed_all(step)
        yield whole, step, train(*divmod(step, STEPS))


def under_trainer():
    import transformers
    from with_trainer import arguments

    def train(checkpoint, **options):
        model, folder = Classifier(), "resumed" if checkpoint else "saved"
        options |= {"save_strategy": "steps", "save_steps": 1, "num_train_epochs": 3}
        # The Trainer cannot load an optimizer's state on several CPU ranks.
        options |= {"save_only_model": RANKS > 1, "per_device_train_batch_size": BATCH}
        trainer = transformers.Trainer(
            model, arguments(output_dir=folder, **options), train_dataset=Photos()
        )
        trainer.train(checkpoint)
        trainer.accelerator.wait_for_everyone()
        return model.seen

    sureload.torch.install(seed=0)
    for options in ({}, {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}):
        whole = train(None, **options)
        for step in (1, 4, 6):
            yield whole, step, train(f"saved/checkpoint-{step}", **options)


if RANKS > 1:
    torch.distributed.init_process_group("gloo")
results = list(globals()[f"under_{sys.argv[1]}"]())
Path(f"results{os.environ.get('RANK', 0)}.json").write_text(json.dumps(results))
