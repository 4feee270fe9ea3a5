"""Measure how speakers' voices follow each other, and fit the coordination model.

`measure_influence` and `measure_entrainment` take a DataFrame of utterances. `speechprep.fit` fits the model to one.

To fit the model to other signals, describe each with `turn_taking` or `simultaneous`, gather them in an `Evidence`, and
call `sample_posterior`, which returns a `Posterior`. `simulate` draws evidence from the model.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
