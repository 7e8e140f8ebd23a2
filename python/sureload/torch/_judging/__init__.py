"""Judges samples that have been loaded: by the user's rules, and against each other. It finds the
file to blame, and loads nothing itself.

May import: _explaining, _stock_torch.
"""
