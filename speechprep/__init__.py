"""From raw team recordings to a fitted coordination model."""
