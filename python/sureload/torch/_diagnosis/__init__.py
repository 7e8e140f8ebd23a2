"""`diagnose`: runs a bad step again, on parts of its batch and in float32, and leaves no trace.

May import: _judging, _explaining, _stock_torch.
"""
