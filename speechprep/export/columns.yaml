# Every column of every output table, as `name: [kind, meaning]`. A name is a regular expression, and its groups fill
# the meaning's {0}. A table's own entry comes before one under `any`. FEATURE stands for each feature in use.
# A named group marks a part of the name that is a value of that kind.
#
# The kind gives the column's type, and says what `share` does with it:
#   number, integer, boolean   kept
#   text                       left out
#   mark                       any text becomes "yes"
#   any other kind             its `terms` are kept, and other values get a code
# `KIND list` holds several values, and `KIND literal` is a Python list of them.

terms:
  status: [ok, failed]
  track: [player, listener, mix, copy, dead]
  measure: [proximity, convergence, synchrony]
  speaker: [all] # as an addressee
  label: [FirstPart, SecondPart, CallOut, CheckBack] # besides the built-in event labels
  act: ["%", "2", aa, aap, am, ar, arp, b, ba, bc, bd, bh, br, bs, bsc, bu, cc, co, cs, d, df, e, fa, fe, fg, fh, ft, fw, g,
        h, j, m, na, nd, ng, "no", qh, qo, qr, qrr, qw, qy, r, s, t1, z, backchannel, disruption, filler, question, statement]
  part: [callout, checkback, closing]
  sentiment: [negative, neutral, positive]
  emotion: [anger, disgust, fear, joy, neutral, sadness, surprise]
  flag: [low_confidence, no_text, loop, other_language, unmeasured, same_second, no_variation, not_pooled]
  reason:
    - cross-talk
    - echo
    - other voice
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
    (?P<feature>FEATURE)_z: [number, "{0} as the model gets it: z-scored as the setting zscore.scope says"]
    confidence: [number, "The geometric mean of the recogniser's probabilities. It ranks, and is not calibrated"]
    sample_rate: [integer, "The rate at which the voice was measured, in Hz"]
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
    (?P<feature>FEATURE): [number, "The feature {0}, as it was given"]

  pieces:
    speech: [number, "The voice detector's highest probability of speech in the piece"]
    (?P<feature>FEATURE)_frames: [integer, "The frames of 10 ms in which {0} was measured"]

  utterances:
    labels: [label list, Its event labels]
    label_evidence: [text list, The words or the score behind each label]
    dialog_acts: [act list, "Its dialog acts in order, as MRDA tags"]
    dialog_acts_probability: [number list, The probability of each. Empty where a person gave the act]
    clc: [part list, Its parts in closed-loop communication]
    callout_probability: [number, The probability that it is a call-out]
    sentiment: [sentiment, Its sentiment]
    emotion: [emotion, Its emotion]
    addressee: [speaker, "The speaker it is meant for, or all"]
    (sentiment|emotion|addressee)_probability: [number, "The probability of that {0}. Empty where a person gave it"]
    pieces: [integer, How many pieces of speech were merged into it]
    corrected: [boolean, Whether a correction changed it]

  series:
    step: [integer, "Its second in the model's series, counted from the start of the analysed window"]
    second: [integer, "The second of the mission in which it ends, as in the table coordination"]
    partner: [speaker, The speaker of the latest utterance by another that starts before this one]
    own_step: [integer, The step of this speaker's previous utterance]
    partner_step: [integer, The step of that utterance of the partner]
    link: [boolean, Whether a semantic link falls on this step]

  links:
    (source|target)_id: [utterance, "The id of the {0}. The target responds to the source"]
    (source|target)_label: [label, "The label of the {0} that makes the link"]
    (source|target)_speaker: [speaker, "Who speaks the {0}"]
    (source|target)_(start|end): [number, "The {1} of the {0}, in seconds of the mission"]
    (source|target)_text: [text, "The words of the {0}"]
    step: [integer, The step of the series on which the link falls. Empty if none follows]

  acts:
    position: [integer, "The act's place in its utterance, from 1"]
    act: [act, "The dialog act, as an MRDA tag"]
    probability: [number, Its probability. Empty where a person gave the act]
    coarse_act: [act, Its coarse class]
    coarse_probability: [number, The probability of that class]

  pairs:
    source_id: [utterance, The first part of the adjacency pair]
    target_id: [utterance, Its second part]
    probability: [number, The probability that the two are a pair]

  loops:
    callout_id: [utterance, The call-out]
    checkback_id: [utterance, "Its likeliest check-back, if it has one"]
    closing_id: [utterance, "The closing, if there is one"]
    checkback_score: [integer, "How complete the check-back is, from 1 to 3"]
    closed: [boolean, Whether the call-out has a check-back]
    probability: [number, The probability of the call-out]
    checkback_probability: [number, The probability of the check-back]
    (score|closing)_probability: [number, "The probability of the {0}"]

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
    offset: [number, "The seconds by which it was found to start late, beyond a manifest's offset"]
    drift_ppm: [number, "How much faster its recorder ran than the shared clock, in parts per million"]
    lost_seconds: [number, The seconds of sound that its recorder lost without a trace]
    unreliable_features: [feature list, The features that the track cannot carry]
    unreliable_because: [text list, Each of them with its cause]

  dataset:
    number: [integer, "The row's number, from 0"]
    experiment_id: [mission, The mission's name]
    advisor_condition: [condition, The mission's experimental condition]
    final_team_score: [number, The team's final score in the mission]
    num_time_steps_in_coordination_scale: [integer, The seconds that are analysed]
    vocalic_num_time_steps_with_observation|num_exchanges: [integer, The number of utterances in the series]
    vocalic_time_steps_in_coordination_scale: [number literal, Each utterance's step]
    vocalic_previous_time_same_subject: [number literal, The index of the same speaker's previous utterance; -1 for none]
    vocalic_previous_time_diff_subject: [number literal, The index of the latest utterance by another speaker; -1 for none]
    vocalic_subjects: [number literal, "Each utterance's speaker, as an index into speakers"]
    (?P<feature>FEATURE): [number literal, "Each utterance's {0}, not z-scored. None where it could not be measured"]
    conversational_semantic_link_time_steps_in_coordination_scale: [number literal, The steps with a semantic link]
    avg_vocalic: [number literal, Each feature's mean over the utterances]
    speakers: [speaker literal, The name of each subject]
    roles: [role literal, The role of each subject]
    first_second: [integer, The second of the mission that is step 0]
    vocalic_start_seconds: [number literal, "Each utterance's start, in seconds from the beginning of step 0"]
    unreliable_features: [feature literal, "The features that the recording cannot carry, which influence leaves out"]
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

  pair_entrainment:
    speaker: [speaker, One of the pair]
    partner: [speaker, The other]
    exchanges: [integer, The utterances of either that directly follow the other's]
    entrainment: [number, "How much smaller their real distance is than the shuffled, as a share of it. 0 means none"]
    accuracy: [number, The share of shuffles in which the real order has the smaller distance. Chance is 0.5]
    p: [number, "Its one-sided p-value, not corrected for the number of pairs"]
    accuracy_with_drift: [number, "accuracy on the plain z-scores, which a shared drift also raises"]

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
    unreliable_features: [feature list, "The features that some track cannot carry, which influence and entrainment leave out"]
    (utterances|links): [integer, "The number of {0}"]
    (utterances|links)_per_minute: [number, "The {0} in a minute of the mission"]
    (?P<label>.+)_per_minute: [number, "Utterances with the label {0}, in a minute of the mission"]
    speech_share: [number, The share of the mission in which someone speaks]
    overlap_share: [number, The share of that time in which two or more do]
    turn_balance: [number, "The entropy of the speakers' shares of utterances, over its maximum. 1 is equal shares"]
    time_balance: [number, "The entropy of the speakers' shares of speaking time, over its maximum. 1 is equal shares"]
    turn_gap_seconds: [number, The median gap where the speaker changes. An overlap is negative]
    link_response_seconds: [number, The median gap from a link's source to its target]
    response_seconds: [number, The median gap from the first part of an adjacency pair to the second]
    checkback_seconds: [number, The median gap from a call-out to its check-back]
    coded_share: [number, The share of utterances that have any dialogue code]
    (command|suggestion|commitment|acceptance)_share: [number, "The share of dialog acts that are {0}s"]
    (positive|negative)_share: [number, "The share of coded utterances with a {0} sentiment"]
    emotional_share: [number, The share of coded utterances with an emotion other than neutral]
    callout_share: [number, The share of coded utterances that are call-outs]
    loops_closed_share: [number, The share of call-outs whose loop is closed]
    loops_with_closing_share: [number, The share of call-outs that also have a closing]
    mean_checkback_score: [number, "The mean score of the check-backs, from 1 to 3"]
    roles: [text, Each speaker's role]
    mission_start: [number, The second of the recording at which the mission starts]
    status: [status, Whether every stage succeeded. Too little speech to fit is no failure]
    problem: [text, What went wrong]
    not_pooled_because: [text, The faults or the failure that keep the mission out of pooled results]
    notes: [text, What else to know before trusting the mission]

  skipped:
    file: [text, A file of the study that was not used]
    reason: [text, Why not]
