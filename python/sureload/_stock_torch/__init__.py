"""What we need to know of stock torch: its private names, and its random generators.

May import: no other folder.
"""
