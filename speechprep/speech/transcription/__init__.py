"""Whisper's words for each piece of speech, on either engine."""
