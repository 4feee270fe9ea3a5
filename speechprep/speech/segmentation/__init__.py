"""Find each player's own speech: voice activity, cross-talk, diarisation, faulty tracks and their quality."""
