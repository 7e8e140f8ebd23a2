"""What a loader remembers of its last batches, and what `explain()` makes of that, with no torch.

May import: nothing.
"""
