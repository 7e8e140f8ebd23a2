"""Resumes a stream that Accelerate reads on rank 0, from this rank's own state at each step."""

import json
from pathlib import Path

import sureload.torch
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from toy_streams import Counted, firsts

sureload.torch.install()
accelerator = Accelerator(
    cpu=True, dataloader_config=DataLoaderConfiguration(use_stateful_dataloader=True)
)


def run(state):
    loader = accelerator.prepare(torch.utils.data.DataLoader(Counted(16, {5: "nan"}), 2))
    loader.load_state_dict(state)
    return [(firsts([batch]), loader.state_dict()) for batch in loader]


whole = run({})
results = {"whole": whole, "resumed": [[batch for batch, _ in run(state)] for _, state in whole]}
Path(f"results{accelerator.process_index}.json").write_text(json.dumps(results))
