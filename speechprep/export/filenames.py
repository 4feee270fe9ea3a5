"""Make a name that people chose into one file name, on any system."""

import hashlib
import re

# Separators, what Windows forbids, the escape itself, and a dot that would hide the file or climb out of its folder.
UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^\.|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).', re.IGNORECASE)
MAX_BYTES = 200


def file_name(name: str) -> str:
    """Different names stay different."""
    safe = UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
    if len(safe.encode()) <= MAX_BYTES:
        return safe
    return f"{safe.encode()[: MAX_BYTES - 20].decode(errors='ignore')}%{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def report_script(mission: str) -> str:
    return f"report/{file_name(mission)}/mission.js"


def report_audio(mission: str, speaker: str) -> str:
    return f"report/{file_name(mission)}/{file_name(speaker)}.mp3"
