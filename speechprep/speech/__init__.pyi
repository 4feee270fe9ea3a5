from .api import find_speech as find_speech
from .api import measure_voice as measure_voice
from .api import transcribe as transcribe
