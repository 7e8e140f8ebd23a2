"""The manual's recipe for evaluation, with the bad samples that the arguments list."""

import json
import sys
from pathlib import Path

import accelerate
import manual
import sureload.torch
import torch

accelerator = accelerate.Accelerator(cpu=True)
results = []
for size, bad in json.loads(sys.argv[1]):
    dataset = [torch.tensor([torch.nan if i in bad else float(i)]) for i in range(size)]
    names = {"dataset": dataset, "score": lambda batch: batch[:, 0] * 10}
    names |= {"sureload": sureload, "torch": torch, "accelerate": accelerate}
    exec(manual.framework_lines("Evaluation"), names := names | {"accelerator": accelerator})
    results.append(sorted(names["scores"].items()))
Path(f"results{accelerator.process_index}.json").write_text(json.dumps(results))
