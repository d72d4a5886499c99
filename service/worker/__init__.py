"""The part of a process that executes runs."""
