"""Reads the user's sampler in the main process, and turns its order into requests. It also saves
and restores what that order was drawn from.

May import: _fetching, _judging, _stock_torch.
"""
