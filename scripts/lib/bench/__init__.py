"""The program behind scripts/bench. To add a measurement, start at cases.py.

Only plots.py may import more than the standard library: the rest also runs in the guest.
"""
