"""Read a track in blocks, as mono float samples, so that memory does not grow with its length."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import cast

import av
import av.filter
import numpy as np
import soxr
from av.audio.stream import AudioStream
from av.container import InputContainer

from speechprep.errors import DataError

BLOCK_SAMPLES = 1 << 17
MAX_HOURS = 24


def native_rate(path: Path) -> int:
    with _opened(path) as (_, stream):
        return stream.rate


def read_blocks(path: Path, rate: int) -> Iterator[np.ndarray]:
    """The whole track at `rate`. The two sides of a stereo file are averaged."""
    with _opened(path) as (container, stream):
        to_rate = soxr.ResampleStream(stream.rate, rate, num_channels=1)
        for block in _decoded(container, stream):
            samples = block.mean(axis=0)
            if not np.isfinite(samples).all():
                raise DataError("holds samples that are not numbers", path)
            yield samples if rate == stream.rate else to_rate.resample_chunk(samples)
        yield to_rate.resample_chunk(np.empty(0, "float32"), last=True)


def read_spans(path: Path, rate: int, spans: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
    """The samples of each (first, stop) span, in order of start. A span is cut short where the track ends."""
    blocks = read_blocks(path, rate)
    held, held_from = np.empty(0, "float32"), 0
    for first, stop in spans:
        while held_from + len(held) < stop and (block := next(blocks, None)) is not None:
            spent = min(first - held_from, len(held))
            held, held_from = np.concatenate([held[spent:], block]), held_from + spent
        yield held[first - held_from : stop - held_from].copy()


def _decoded(container: InputContainer, stream: AudioStream) -> Iterator[np.ndarray]:
    """Blocks of channels by samples. A gap in the timestamps becomes silence, so that later speech keeps its time."""
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(template=stream),
        graph.add("aresample", "async=1:out_sample_fmt=fltp"),
        graph.add("asetnsamples", f"n={BLOCK_SAMPLES}:p=0"),
        graph.add("abuffersink"),
    ).configure()
    # The closing None makes the graph give up the samples that it still holds.
    for frame in chain(container.decode(stream), [None]):
        graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield cast(av.AudioFrame, graph.pull()).to_ndarray()


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, AudioStream]]:
    if path.stat().st_size == 0:
        raise DataError("is empty (0 bytes)", path)
    # WAV is quickest in packets of this size. A playlist that poses as audio must not reach the network.
    options = {"max_size": str(1 << 14), "protocol_whitelist": "file"}
    try:
        with av.open(str(path.absolute()), container_options=options, metadata_errors="ignore") as container:
            yield container, _only_stream(container, path)
    except av.FFmpegError as error:
        raise DataError(f"is not audio, or is damaged ({error.strerror})", path) from None


def _only_stream(container: InputContainer, path: Path) -> AudioStream:
    streams = container.streams.audio
    if not streams or streams[0].codec_context is None or not streams[0].rate:
        raise DataError("is not audio that can be decoded", path)
    if (channels := sum(stream.channels for stream in streams)) > 2 or len(streams) > 1:
        raise DataError(f"holds {channels} channels. Save one mono or stereo file per player", path)
    if (container.duration or 0) / av.time_base > MAX_HOURS * 3600:
        raise DataError(f"is longer than the limit of {MAX_HOURS} hours", path)
    return streams[0]
