"""Evaluate the coordination model on a dataset, or simulate one."""
