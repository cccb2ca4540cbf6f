"""The monitoring rules, as pure functions and frozen values. Nothing here imports Django or does
I/O.
"""
