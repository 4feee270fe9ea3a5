# Every column of every output table, as `name: [kind, meaning]`. A name is a regular expression, and its groups fill
# the meaning's {0}. A table's own entry comes before one under `any`. FEATURE stands for each feature in use.
#
# The kind gives the column's type, and says what `share` does with it:
#   number, integer, boolean, numbers   kept. `numbers` is a Python list of them
#   text, text list                     left out
#   mark                                any text becomes "yes"
#   any other kind                      its `terms` are kept, and other values get a code
# `KIND list` holds several values, and `KIND literal` is a Python list of them.

terms:
  status: [ok, failed]
  track: [player, listener, mix, copy, dead]
  measure: [proximity, convergence, synchrony]
  flag: [low_confidence, no_text, loop, other_language, unmeasured, same_second, no_variation, not_pooled]
  reason:
    - cross-talk
    - echo
    - too faint or short
    - no words
    - invented text
    - loop
    - other language
    - deleted by a correction
    - replaced by a correction
    - outside the mission
    - outside the window
    - no speaker
    - no usable times
    - unmeasured feature
    - ends in the same second as another
    - speaker cannot be z-scored
    - link with no later step

tables:
  any:
    mission: [mission, The mission's name]
    utterance_id: [utterance, The utterance's id within its mission]
    speaker: [speaker, Whose speech it is]
    start: [number, "Its start, in seconds of the mission"]
    end: [number, "Its end, in seconds of the mission"]
    text: [text, Its words]
    pitch: [number, "Mean fundamental frequency, in Hz"]
    intensity: [number, "Mean RMS amplitude. With the level corrected, a speaker's speech has about 0.05"]
    jitter: [number, "Mean change in length from one period to the next, as a fraction"]
    shimmer: [number, "Mean change in amplitude from one period to the next, as a fraction"]
    (FEATURE)_z: [number, "{0} as the model gets it: z-scored as the setting zscore.scope says"]
    confidence: [number, "The geometric mean of the recogniser's probabilities. It ranks, and is not calibrated"]
    sample_rate: [integer, "Of the speaker's track, in Hz"]
    flags: [flag list, What is doubtful or special about it]
    step: [integer, Its second in the model's series. Empty if it is out of the series]
    role: [role, The speaker's role]
    callsign: [text, The speaker's call sign]
    team: [team, The team that played the mission]
    condition: [condition, The mission's experimental condition]
    mission_order: [integer, The mission's place among its team's missions]
    score: [number, The team's final score in the mission]
    pooled: [boolean, "Whether the mission may enter pooled results: it succeeded, and has no known fault"]
    shuffled_coordination: [number, "The chance level of mean coordination: its mean with each speaker's values shuffled"]
    (FEATURE): [number, "The feature {0}, as it was given"]

  pieces:
    speech: [number, "The voice detector's highest probability of speech in the piece"]
    (FEATURE)_frames: [integer, "The frames of 10 ms in which {0} was measured"]

  utterances:
    labels: [label list, Its event labels]
    pieces: [integer, How many pieces of speech were merged into it]
    corrected: [boolean, Whether a correction changed it]

  series:
    step: [integer, "Its second in the model's series, counted from the start of the analysed window"]
    second: [integer, "The second of the mission in which it ends, as in the table coordination"]
    partner: [speaker, The most recent different speaker]
    own_step: [integer, The step of this speaker's previous utterance]
    partner_step: [integer, The step of the partner's latest utterance]
    link: [boolean, Whether a semantic link falls on this step]

  links:
    (source|target)_id: [utterance, "The id of the {0}. The target responds to the source"]
    (source|target)_label: [label, "The label of the {0} that makes the link"]
    (source|target)_speaker: [speaker, "Who speaks the {0}"]
    (source|target)_(start|end): [number, "The {1} of the {0}, in seconds of the mission"]
    (source|target)_text: [text, "The words of the {0}"]
    step: [integer, The step of the series on which the link falls. Empty if none follows]

  dropped:
    speaker: [speaker, On whose track it lies]
    reason: [reason, "Why it was left out, of the utterances or only of the series"]
    detail: [text, More on the reason]

  ipus:
    ipu_id: [text, The inter-pausal unit's id within its mission]

  words:
    word: [text, One word of the utterance]
    confidence: [number, The aligner's mean probability for the word's letters]

  functionals:
    (?!mission$|utterance_id$)(.+): [number, "openSMILE's functional {0}, over the utterance"]

  quality:
    speaker: [speaker, Whose track it is]
    kind: [track, "What the track is: a player's, a listener that only explains cross-talk, a mix, a copy, or dead"]
    seconds: [number, The track's length]
    speech_seconds: [number, Seconds of its own player's speech]
    gap_seconds: [number, Seconds in which it cannot hold its player's speech]
    level_db: [number, "The level of that speech, in dB of full scale"]
    noise_db: [number, "The level of the quieter pauses, in dB of full scale"]
    clipped_pct: [number, The percentage of that speech that is clipped]
    dropouts: [integer, Short runs of digital silence]
    dropout_seconds: [number, Their total length]
    crosstalk_db: [number, "The loudest other voice on the track, in dB relative to its own player's"]
    crosstalk: [text list, Each other voice on the track with its level]

  dataset:
    number: [integer, "The row's number, from 0"]
    experiment_id: [mission, The mission's name]
    advisor_condition: [condition, The mission's experimental condition]
    final_team_score: [number, The team's final score in the mission]
    num_time_steps_in_coordination_scale: [integer, The seconds that are analysed]
    vocalic_num_time_steps_with_observation|num_exchanges: [integer, The number of utterances in the series]
    vocalic_time_steps_in_coordination_scale: [numbers, Each utterance's step]
    vocalic_previous_time_same_subject: [numbers, The index of the same speaker's previous utterance; -1 for none]
    vocalic_previous_time_diff_subject: [numbers, The index of the latest utterance by another speaker; -1 for none]
    vocalic_subjects: [numbers, "Each utterance's speaker, as an index into speakers"]
    (FEATURE): [numbers, "Each utterance's {0}, not z-scored"]
    conversational_semantic_link_time_steps_in_coordination_scale: [numbers, The steps with a semantic link]
    avg_vocalic: [numbers, Each feature's mean over the utterances]
    speakers: [speaker literal, The name of each subject]
    roles: [role literal, The role of each subject]
    first_second: [integer, The second of the mission that is step 0]
    exclude: [mark, Not empty if the mission is kept out of pooled results]

  coordination:
    second: [integer, The second of the mission]
    mean: [number, "The posterior mean of coordination. Compare it with shuffled_coordination, never with 0"]
    sd: [number, The posterior standard deviation of coordination]
    (lower|upper): [number, "The {0} end of its central 95 % interval"]

  influence:
    feature: [feature, The feature. Empty for all together]
    speaker: [speaker, Who follows. Empty for all speakers]
    partner: [speaker, Who is followed. Empty for all speakers]
    influence: [number, The weight on the partner's last z-score. 0 means no influence]
    (lower|upper): [number, "The {0} end of its 95 % interval"]
    se: [number, Its standard error]
    drift: [number, The weight on the others' recent mean]
    utterances: [integer, The utterances that the estimate rests on]

  entrainment:
    feature: [feature, The feature]
    measure: [measure, The measure of entrainment]
    value: [number, Its value. Positive means entrained]
    p: [number, Its two-sided p-value in a permutation test]
    exchanges: [integer, The utterances that follow another speaker's]

  summary:
    mean_coordination: [number, "The mean of the coordination curve. Compare it with shuffled_coordination, never with 0"]
    peak_coordination: [number, The mean height of the curve's peaks at least 5 s wide. It has no chance level]
    peak_mcse: [number, The Monte Carlo error of peak_coordination]
    shuffled_min: [number, The lowest mean coordination of the eight shuffles]
    shuffled_max: [number, The highest mean coordination of the eight shuffles]
    ess_min: [number, The fit's lowest bulk effective sample size]
    rhat_max: [number, The fit's highest rank-normalised split R-hat]
    influence: [number, "The weight on the previous speaker's z-scores, over all features. 0 means no influence"]
    influence_(lower|upper): [number, "The {0} end of the 95 % interval of influence"]
    (utterances|links): [integer, "The number of {0}"]
    roles: [text, Each speaker's role]
    mission_start: [number, The second of the recording at which the mission starts]
    status: [status, Whether every stage succeeded]
    problem: [text, What went wrong]
    not_pooled_because: [text, The fault that keeps the mission out of pooled results]
    notes: [text, What else to know before trusting the mission]

  skipped:
    file: [text, A file of the study that was not used]
    reason: [text, Why not]
