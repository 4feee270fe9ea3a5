"""Label, code and link the utterances of a conversation.

Each call takes a DataFrame of `speaker, start, end, text`, with times in seconds, and writes no file of results.
`label_utterances` finds events such as a request for help, `code_utterances` gives the dialogue codes of the MultiCAT
corpus, and `link_utterances` finds the utterances that respond to another speaker's. The models know only English.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
