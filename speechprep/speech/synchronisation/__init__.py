"""Put a mission's tracks on one clock, from the sound that they share."""
