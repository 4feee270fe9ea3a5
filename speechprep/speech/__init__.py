"""Find who speaks when, transcribe it, and measure the voice, from one track per speaker.

The functions take arrays or files and return DataFrames. They run the same code as the stages of `speechprep.run`, and
write no file. Only the first use of a recogniser stores anything: its model, in the user's cache.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
