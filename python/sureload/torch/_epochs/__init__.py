"""A guarded loader's life in the main process: its options, passes, log, checkpoints and seeds.

May import: _workers, _sampling, _streams, _fetching, _judging, _stock_torch.
"""
