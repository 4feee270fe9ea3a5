"""Put a mission's tracks on one clock: find offsets, drift and lost samples from the sound that they share."""
