"""Whose speech each sound is: cross-talk, pieces of speech, faulty tracks and their quality."""
