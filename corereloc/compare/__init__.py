"""Comparisons: a report with its baseline, shards with each other, and kernels with each other."""
