"""Runs the workers: it hands them requests, answers their questions, and restarts them when one
dies or hangs.

May import: _sampling, _streams, _fetching, _judging, _stock_torch.
"""
