"""Train and score the dialogue and event models."""
