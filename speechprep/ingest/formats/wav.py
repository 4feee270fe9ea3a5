"""Refuse the kinds of WAV file that FFmpeg decodes into wrong samples without an error."""

import struct
from pathlib import Path

from speechprep.errors import DataError

PACKET_BYTES = 1 << 14  # WAV is quickest in packets of this size
PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
ADVICE = "Save it as an ordinary 16- or 24-bit WAV file, or as FLAC"


def require_plain_samples(path: Path) -> None:
    with path.open("rb") as file:
        header = file.read(1 << 16)
    if header[8:12] != b"WAVE":
        return
    if header.startswith(b"RIFX"):
        raise DataError(f"is a big-endian WAV file, which is not supported. {ADVICE}", path)
    if len(fields := header.partition(b"fmt ")[2][4:24]) < 20:
        return
    kind, channels, block, bits, used_bits = struct.unpack("<HH8xHH2xH", fields)
    bits = used_bits or bits if kind == EXTENSIBLE else bits
    if kind not in (PCM, FLOAT, EXTENSIBLE) or not (size := (bits + 7) // 8) * channels * block:
        return
    if size not in (1, 2, 3, 4, 8):
        raise DataError(f"has {bits}-bit samples, which are not supported. {ADVICE}", path)
    # Recorders in browsers often give twice the block size for 16-bit mono, and that does no harm.
    if block == 4 * channels and (size == 3 or (size == 2 and kind == EXTENSIBLE)):
        raise DataError(f"keeps {bits}-bit samples in 4 bytes each, which is not supported. {ADVICE}", path)
    if max(PACKET_BYTES // block, 1) * block % (size * channels):
        raise DataError(f"is damaged: its header gives {block} bytes for {channels} samples of {bits} bits", path)
