# The choices of Soares et al. (2024), where the defaults differ. Use it to compare with their published series.

segment:
  min_pause: 1.0  # a shorter pause is part of the utterance, and its frames are averaged in
  subtract: false

vocalics:
  native_rate: true
  remove_hum: false
  skip_octave_errors: false
  broken_jitter_threshold: true  # IS13 unchanged
  voiced_only: false             # unvoiced frames count as 0
  skip_crosstalk: false
  correct_level: false

merge:
  whole_turns: true

order:
  keep: draw
