"""Speech recognition: the words of each piece of speech."""
