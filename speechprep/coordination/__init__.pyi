from .evidence import Evidence as Evidence
from .evidence import simultaneous as simultaneous
from .evidence import turn_taking as turn_taking
from .measures import measure_entrainment as measure_entrainment
from .measures import measure_influence as measure_influence
from .posterior import Posterior as Posterior
from .posterior import sample_posterior as sample_posterior
from .simulate import simulate as simulate
