"""From utterances to a series, and from a series to a coordination curve."""
