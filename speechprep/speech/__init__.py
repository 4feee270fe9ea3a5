"""From tracks to pieces of speech, with their words and vocalic features."""
