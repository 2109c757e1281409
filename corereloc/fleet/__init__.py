"""Scheduling only: runs one job for each kernel, and knows nothing of what the job does."""
