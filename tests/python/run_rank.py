"""Runs a script as one rank under torchrun, and ends its process group before Python exits.

A thread of gloo takes the GIL to free its last piece of work, which aborts the process if Python
is exiting by then. `destroy_process_group` joins those threads only if nothing holds the group.
In torch 2.4 it keeps the GIL meanwhile, and so hangs unless they have freed their work by then.
"""

import gc
import sys
import types
from pathlib import Path

# Imported once there is a group, as DistributedDataParallel would, this holds it for good.
import torch.distributed.nn
from machine import thread_names, wait_for_other_threads_to_sleep

del sys.argv[0]
sys.path[0] = str(Path(sys.argv[0]).parent)
script = sys.modules["__main__"] = types.ModuleType("__main__")
script.__file__ = sys.argv[0]
exec(compile(Path(sys.argv[0]).read_bytes(), sys.argv[0], "exec"), vars(script))
wait_for_other_threads_to_sleep()
# Accelerate keeps the script's globals alive, and with them the model and its group.
vars(script).clear()
gc.collect()
if torch.distributed.is_initialized():
    torch.distributed.destroy_process_group()
assert "pt_gloo_runloop" not in thread_names(), "something still holds the process group"
