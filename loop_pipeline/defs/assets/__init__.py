"""The assets, a module for each group.

A module's `WORK` gives the stages and the table of each incremental asset, and its `CHECKS` each asset's own checks.
Sensors, jobs, code versions and `loop status` are derived from the two.
"""
