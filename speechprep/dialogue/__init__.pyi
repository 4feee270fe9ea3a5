from .library import code_utterances as code_utterances
from .library import label_utterances as label_utterances
from .library import link_utterances as link_utterances
