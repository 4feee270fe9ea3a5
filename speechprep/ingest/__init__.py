"""Find missions and read what users bring: audio, transcripts and datasets."""
