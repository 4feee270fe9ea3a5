"""From pieces of speech to labelled, linked utterances."""
