"""Evaluate, train and simulate the models."""
