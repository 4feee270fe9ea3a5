# The built-in event rules. docs/how-to/event-rules.md explains the format.
# Patterns see one sentence at a time, in plain form: "Um, I'll, I'll go!" is "i will go".
# Nearly all rules here are hints, so that a learned part can overrule them. After a change, train the model again.

terms:
  # How players call each other. A study adds its own roles and call signs.
  teammate: [medic, engineer, transporter, transport, searcher, specialist, red, green, blue]
  someone: [someone, somebody, anyone, anybody, everyone, everybody]
  victim: [victim, victims, patient, patients, person, people, guy, guys, one, ones, body, bodies, survivor, survivors]
  adverb: [just, also, still, now, currently, actually, really, probably, definitely, already, all, both, then, maybe,
           quickly, kind of, like, go ahead and]
  # Words that open a clause without being part of it.
  opener: [okay, all right, yeah, yes, yep, no, oh, so, and, but, or, then, well, wait, hey, also, now, sorry, actually,
           like, guys, this is, here, speaking, perfect, cool, great, thanks, thank you]
  modal: [can, could, will, would, should, shall]
  wh: [what, where, which, who, why, how, when]
  determiner: [the, a, an, this, that, these, those, my, your, our, his, her, their, any, some, another, all]
  direction: [to, towards, toward, over, back, down, up, there, here, in, into, inside, out, north, south, east, west,
              left, right, that way, this way, your way, through, around, across, straight, upstairs, downstairs]
  # After these words, "right" tells a place or a time.
  after_right: [here, there, now, next, behind, by, in, at, on, up, down, outside, inside, side, over, around, across,
                after, before, away, of, to, where, hand, door, room, hallway, corner, wing, turn]
  stuck: [stuck, trapped, frozen, locked, blocked, barricaded, caved in, boxed in]
  going: [going, moving, running, walking]
  room: [room, zone, section, area, hallway]
  help: [help, assist, assistance, backup, a hand]

labels:
  HelpRequest:
    hints:
      phrases: [help me, help us, helping me, helping us, assist me, rescue me, save me, free me, unfreeze me,
                get me out, let me out, let us out, dig me out, break me out, give me a hand, please help, help please,
                mayday]
      patterns:
        - '(need|needs|needed|needing|require|requires|requesting|request|could use|want|would like|appreciate|get|(can|could|may) (i|we) have)( \S+){0,3} {help}'
        - '(need|require|request|requesting|could use|would appreciate|need to wait for)( like)?( the| an?| our)? ({teammate}|{someone}|you|(another|a second|one more|two) (person|people|players?)|\S+ (guy|specialist))'
        - '(can|could|may) (i|we) (get|have)( the| an?)? ({teammate}|{someone})'
        - '({teammate}|{someone}) (is )?(needed|required)'
        - '({modal} (you|{someone}|{teammate})|if (you|{someone}|{teammate}) (can|could|would|wants? to)|you (want|able|would like) to)( \S+){0,6} (help|assist)'
        - '{start}(help|sos)(?! (you|him|her|them|has|is)( |$))'
        - '(come|come and|come to) help(?! you)'
        - '(i|we)( {adverb}){0,2} (am|are|got|have|seem to be)( {adverb}| got| gotten| been| become| getting| again| completely){0,3} {stuck}'
        - '({teammate}|{someone}) (is|are|got)( {adverb}| indeed){0,2} {stuck}'
        - '({start}|and )({adverb} )?got {stuck}|{start}(still )?(stuck|trapped|frozen)(?! rooms?)'
        - '(i am|we are)( {adverb})? (in|at|inside)( \S+){1,2} (stuck|trapped|frozen)(?! rooms?)'
        - '(locked|blocked|trapped) (me|us|myself) (in|into)|(i|we) can not get out'
        - '(i|we)( will| {adverb}){0,2} need(( \S+){0,4} (cleared|broken|removed)| clearing| digging)'
    except:
      patterns:
        - '(not|never|no longer|no)( {adverb}| think (i|we)( will)?| going to){0,2} (need|require|want)( \S+){0,3}? ({help}|{teammate}|{someone}|you)'
        - '(you|you guys|{someone}|who)( {adverb}| will| might| may| ever| would){0,2} (need|needs|needed|want|wants|like)( (?!to )\S+){0,2}? ({help}|{teammate}|{someone})'
        - '(if|in case|unless|whenever|until) (i|we|{someone}|{teammate})( \S+){0,2}? ({stuck}|needs? ({help}|{teammate}|{someone}|you))'
        - '(need|want|get) to( \S+)? (help|assist)(?! me| us)'
        - 'need (to )?transport(?! (to|in|at|here|over))|need to \S+ (cleared|broken|removed)'
        - '(is|was) (the )?{teammate} (needed|required)|(i|we) have (locked|blocked) (the|an?|it|that|this)'
        - '(not|never|that|it|this)( {modal}| {adverb}| probably){0,2} help(ing)? (me|us)'
        - '^(need|want)( some| any)? {help} \?'

  HelpCommand:
    hints:
      phrases: [help me, help us, assist me, give me a hand, please help, go help, go and help, come help,
                come and help, mind helping]
      patterns:
        - '{start}(help|assist) (him|her|them|out|with|the|{teammate})|^{teammate} help$'
        - 'you (should|must|need to|have to)( \S+)? (help|assist|helping)'
        - '({modal} (you|{someone}|{teammate})|if (you|{someone}) (can|could|would|wants? to)|you (want|would like) to)( (?!i |we |need )\S+){0,6} (help|assist)'
    except:
      patterns:
        - '(i|we|let me|let us)( {modal}| am| are| going to| need to| {adverb}){0,3} (go|come)( and)? help'
        - '(not|never|that|it|this)( {modal}| {adverb}){0,2} (go |come )?help (me|us)'

  HelpOffer:
    hints:
      patterns:
        - '(i|we) (can|could|will|am|are)( \S+){0,5} (help|assist|helping|assisting)(?! me| us)'
        - '(let me|(can|could|may|should|shall) i|me to|happy to|coming to|here to|way to)( \S+){0,2} (help|assist)(?! me| us)'
        - '(you|you guys|{someone}|who)( {adverb})? (need|needs|needed|want|wants|like)( (?!to )\S+){0,2} {help}'
        - '(do|did|if|when|whenever) (you|you guys|{someone}) (need|needs) (me|anything|{someone})'
        - '^(need|want)( some| any)? {help} \?'
        - 'give you a hand|(i can|can i) be of( \S+){0,2} {help}'
    except:
      patterns:
        - '(not|never|unable to)( \S+){0,3} (help|assist|helping|assisting)'
        - '(i|we|going to)( \S+){0,3}? (need|needing|use|want|get|have|appreciate)( (?!you )\S+){0,3}? {help}'
        - '({modal} (you|{someone})|(you|{someone}|that|it) {modal}|please)( \S+){0,2} (help|assist)'

  RescueInteractions:
    hints:
      patterns:
        - 'heal(s|ed|ing)?|triag(e|es|ed|ing)|stabili[sz](e|es|ed|ing)|reviv(e|es|ed|ing)|a?wak(ing|en)|wakes?|woken?|cur(e|ed|ing)|resuscitat\w+'
        - '(sav(e|ed|ing)|rescu(e|ed|ing)|treat(ed|ing)?)( {determiner}| two| three| other| last| more){0,2}( critical| regular| [a-z]\d\w*| [abc])? ({victim}|him|her|them|criticals?|regulars?|these|those|{someone})'
        - '(is|are|be|been|was|were)( {adverb})? (saved|rescued|treated)|{victim} (saved|rescued|treated)|(i|we) (am|are)( {adverb})? (saving|rescuing|treating)'
    except:
      patterns:
        - '(not|never)( yet| been| be| {adverb}| going to| able to){0,3} (heal|triag|stabili[sz]|reviv|wak|wok|sav|rescu|treat)\w*'
        # As an adjective it only mentions the victim.
        - '(the|a|any|some|two|three|first|second|of|non|un) (saved|healed|stabili[sz]ed?|rescued|triaged?|treated)'
        - 'search and rescue|sav(e|es|ing) (\S+ ){0,2}time'

  # The speaker is on the way, or says that they will come. Where the team might go later is a plan.
  Move:
    hints:
      phrases: [on my way, on our way, en route, here I come]
      patterns:
        - '({start}|i will |we will )be right (there|over|with you)'
        - '(i am|we are)( {adverb}){0,2} (coming|heading|headed|entering|on the way|following you|leaving( now| (the|this) {room}|$))'
        - '(i am|we are)( {adverb}){0,2} {going}( back| over| up| down)? (to|towards?|into) ((the )?{room}|you|[a-z] ?\d\w*|the (\S+ )?{room})'
        - 'on (the |his |her |their )?way(?! (out|in|back|there)( |$))|on route|almost there'
        - 'coming|heading|headed'
        - '({start}|(i am|we are|{teammate}|{teammate} is) )({adverb} ){0,2}(entering|{going}( on| right)?
          ((?!to ){direction}|to (the|{room}|you|your|[a-z] ?\d\w*|[b-hj-z])))'
        - '(making|make|working) (my|our) way'
        - '(i will|we will|i am going to|we are going to)( {adverb}| start){0,2} (come|head|be (heading|coming|there|over|with you))'
    except:
      patterns:
        - '(you|you guys|he|she|they|it|who|{someone}|rubble|gravel|{victim})( is| are| was| were| will be)?( {adverb})? (coming|heading|headed|on the way|en route)'
        - '(?<!this )(is|are) (the )?{teammate} (coming|heading|headed|going|on the way)'
        - '(not|never|for|was|were|appreciate {teammate})( {adverb}| be)? (coming|heading|headed|on (my|our|the) way)'
        - '(where|when|{modal}) (are|should) we( \S+)? (coming|heading|headed|going)|coming from'

  Plan:
    hints:
      phrases: [the plan is, my plan, our plan, why do not we, how about we, how about I, what if we]
      patterns:
        - 'let us \w+'
        - '(i|we)( {adverb}){0,2} (will|shall|can|could|should|might)( {adverb}){0,2} (?!(not|you|we|i|this|have been)( |$))\w+'
        - '(i am|we are|{teammate} is)( {adverb}){0,2} (going|about|planning) to (?!the |{room} |you|them|[a-z] ?\d|[a-z]( |$))\w+'
        - '(i|we) (plan|intend) (to|on)|i (suggest|recommend|say|propose)( that)? we'
        - 'we( {adverb}){0,2} (need|have|ought|got|might want|might need) to \w+'
        - 'let me (?!know|out|in)\w+'
        - '({start}|{teammate} )(just )?(will|going to) (?!you|not|do$|be |the |{room}|{someone}|{teammate}|it |that |we |i |[a-z] ?\d)\w\w+'
    except:
      phrases: [let us know, let us out, let us see]
      patterns:
        # Perceiving and needing are no actions.
        - '(can|could) ({adverb} |only )?(see|hear|tell|confirm)|could use|(will|going to) ({adverb} )?need(?! to)'
        - '(will|shall|can|could|should|might)( {adverb}){0,2} (not|never)'
        - '(not|never) (think|know if|sure if|sure) (i|we) \w+'
        - '(do|did) we (need|have)'

  Question:
    patterns: ['\?']
    hints:
      patterns:
        # A verb before its subject.
        - '({modal}|may|did|does|are|were)( not)? (you|we|they)'
        - '({modal}|may|did|do|am|was)( not)? i'
        - '(do|have)( not)? (you|we|they)(?! (are|can|will|could|should)( |$))'
        - '({modal}|did|does|has|is|was)( not)? {someone}'
        - '(can|could) {teammate}'
        - '(does|did|is|was)( not)? (he|she)'
        - '(is|was|are|were)( not)? there (an?|any\w*|some\w*|another|more|still|rubble|one|two|criticals?|victims?)'
        - '(is|was)( not)? (it|this|that)(?! (is|was|will|would|should|can)( |$))'
        - '(are|were)( not)? (these|those|any)(?! (are|were)( |$))'
        - '(does|did)( not)? (it|this|that) (say|mean|work|have|matter|show|count|make|sound|look|help|need)'
        - '{start}(is|was|are|were|did|does|has|can|could|should) ({determiner}|{teammate}|there|[a-z] ?\d\w*|{room}|north|south)'
        - 'does (your|my|our|the)|(what|where) you (at|guys|two)|when (did|do|does|is|are|will|should)(?! not)'
        # Question words.
        - '(what|where|who|why|how) (is|are|was|were|do|does|did|should|can|about|else|happened)'
        - '(what|which) (room|rooms|one|ones|kind|type|letter|zone|side|way|section|area|number)( \S+)? (is|are|was|were|do|did|has|have|should)'
        - '{start}(what|where|who|why|how|which(?! is| are| means| i| we))'
        - 'how (many|much|far|long)|(what|which) (room|one|kind|type|letter|zone|side|location)( {teammate})?$'
        # The verb left out, or a tag at the end.
        - '{start}(you( guys)? (want|said|mean|need (me|help)|ready|good)|any|anyone|anybody|anything|want me to|need any)'
        - '\w+ (right|correct|you said|huh)( {teammate})?$'
        - '(right|correct) (okay|yeah|yep)$|say (that )?again|come again'
        - '(or no|or what|\w+ (what|where))$'
    except:
      patterns:
        # The verb belongs to the subject before it: "there it is you can go".
        - '(?<!can )(?<!do )(?<!are )(?<!did )(?<!could )(?<!would )(?<!should )(?<!thank )(i|we|they|you)( {adverb})? ({modal}|did|do|am|are|was|were|have)( not)?(?! (you|we) (come|go|get|take|please|want|help))'
        - '(?<!is )(?<!was )(it|he|she|there|here|this|that) (is|was|does|did|will|would|should)(?! {teammate})(?! (it|that|this) (an?|the) )'
        - '(to|will|can|should|us|me) (do|have)'
        - '(thing|problem|idea|plan|issue|point|guess|information|have|know|think|saying|noticed) (is|was) (that|this|it)'
        # A question word inside a statement.
        - '(know|knows|see|sure|tell|tells|tell (me|you|us)|is|was|out|remember|forgot|of|on|check|idea|about|understand|wonder|wondering|decide|mark|says?|exactly) {wh}(?! (are|do|did) you)'
        - '{start}(what|where|how|why) (i|we|you(?! at| guys| think)|they|an?|the (hell|heck|fuck))'
        # "Right" as a direction, or in a set phrase.
        - '(all|the|your|my|our|to|go|going|turn|on|top|bottom|far|upper|lower|is|are|was|not|be|and|or|a|then|yeah|oh|okay) (right|correct)'

  Agreement:
    hints:
      phrases: [okay, yeah, yes, yep, yup, yea, yah, all right, alrighty, roger, copy, copied, gotcha, got it, got you,
                mhm, sounds good, sounds great, sounds like a plan, good idea, good call, good plan, that works,
                works for me, makes sense, I can do that, I concur, go for it, agree, agreed, understood, acknowledge,
                acknowledged, affirmative, of course, sure thing, no problem, ten four, 10 4, I believe so, I think so,
                me too, can do so, same here, oh I see, oh right]
      patterns:
        - '{start}(sure|correct|exactly|absolutely|definitely|true|heard|noted|on it|i am on it|for sure|likewise|k|kay)'
        - 'confirmed|({start}|i )confirm(?! (you|if|that|there|the)( |$))|\w\d\w* (k|sure)|can do$'
        - 'will do(?! (the|an?|this|some|\w\d)( |$))'
        - '{start}right(?! {after_right}( |$))'
        - '(that is|you are) (right|correct|true)(?! {after_right}( |$))'
    except:
      patterns:
        - '(not|never)( \S+)? (okay|all right|agree|copy|understood|got it|a good (idea|call|plan)|for sure)'
        - '(are|is|am|be|was)( you| he| she| it| that| {someone})? (okay|all right)'
        - '(do|did) you( \S+)? (copy|agree)|(please|can you) acknowledge'
        - '(of course|absolutely|definitely|sure) not'
        - 'all right (here|there|next)'
        # A tag asks for agreement and gives none.
        - '(okay|all right|yeah|right|correct|got it|sounds good|copy|agreed|understood) \?'

  CriticalVictim:
    hints:
      phrases: [critical, criticals, "critical's", crit, crits, critically injured, type C]
    except:
      patterns:
        - '(non|un|no|not|no more|without)( an?| any| {adverb})? crit\S*'
        - 'critical (rooms?|areas?|zones?|locations?|information|that we|to (get|be|have|keep|stay))'
