"""Check a WAV file's header for what FFmpeg does not report: a file cut short, or one that would decode wrongly."""

import struct
from pathlib import Path

from speechprep.core.errors import DataError

PACKET_BYTES = 1 << 14  # WAV is quickest in packets of this size
PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
ADVICE = "Save it as an ordinary 16- or 24-bit WAV file, or as FLAC"
# Streaming recorders write a size that they never reach: a power of two from this one up, less a block or a header.
LEAST_STREAMED_SIZE = 1 << 30
STREAMED_MARGIN = 1 << 17


def wav_seconds(path: Path) -> tuple[float, float] | None:
    """Return the seconds that a WAV file holds and those that its header states, or None if it is no WAV file.

    The two are equal if the header was written before the length was known.
    """
    with path.open("rb") as file:
        if (riff := file.read(12))[8:] != b"WAVE" or riff[:4] not in (b"RIFF", b"RF64", b"BW64"):
            return None
        chunks = {}
        while len(head := file.read(8)) == 8 and head[:4] != b"data" and any(head):
            size, first = int.from_bytes(head[4:], "little"), file.tell()
            chunks[head[:4]] = file.read(16).ljust(16, b"\0")
            file.seek(first + size + size % 2)
        held = path.stat().st_size - file.tell()
    if head[:4] != b"data" or not (byte_rate := _byte_rate(chunks.get(b"fmt ", bytes(16)))):
        return None
    promised = int.from_bytes(chunks[b"ds64"][8:] if b"ds64" in chunks else head[4:], "little")
    return held / byte_rate, (held if _is_placeholder(promised) else max(promised, held)) / byte_rate


def outgrew_header(path: Path) -> bool:
    """Return whether it is a WAV file of over 4 GB, whose size overflows the header's 32 bits."""
    with path.open("rb") as file:
        return file.read(4) == b"RIFF" and path.stat().st_size > 1 << 32


def _byte_rate(fmt: bytes) -> int:
    # Recorders in browsers often state twice the true rate of bytes.
    kind, channels, rate, stated, _, bits = struct.unpack("<HHIIHH", fmt)
    return rate * channels * ((bits + 7) // 8) if kind in (PCM, FLOAT, EXTENSIBLE) else stated


def _is_placeholder(size: int) -> bool:
    """Return whether a size is near a large power of two, or one byte four times, such as ToMCAT's `----`."""
    powers = (1 << size.bit_length(), 1 << size.bit_length() >> 1)
    near = any(power >= LEAST_STREAMED_SIZE and abs(size - power) < STREAMED_MARGIN for power in powers)
    return near or size >= 1 << 48 or size == (size & 0xFF) * 0x01010101


def require_plain_samples(path: Path) -> None:
    """Refuse a WAV file whose sample format FFmpeg would decode into wrong values."""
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
