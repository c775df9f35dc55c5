"""Runs the jobs of one product side by side, so that no board waits for another or for the host.

`task` has the task, `lane` what it knows of each board, and `open_job` what it knows of each job.
"""
