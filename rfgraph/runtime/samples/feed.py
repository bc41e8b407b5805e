"""Lays a sample out as the model's input, and finds values for its other inputs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from rfgraph.errors import RFGraphError, argument, no_such
from rfgraph.graph.text import dims, rate_text
from rfgraph.report.core import Analysis, Input
from rfgraph.runtime.pieces.arrays import as_numpy
from rfgraph.runtime.runner import Array, Port
from rfgraph.runtime.samples.files import holds_arrays, read_arrays, read_picture, read_sound

Sample = Any  # a path, an array, or a dict of arrays by input name
Numbers = float | Sequence[float]  # one, or one for each channel


@dataclass(frozen=True)
class Scaling:
    """The first input is (value * scale - mean) / std. A picture's values go from 0 to 1, a sound's from -1 to 1."""

    scale: float | None = None  # by default 1; but a picture or a sound fills the range of an input of whole numbers
    mean: Numbers | None = None
    std: Numbers | None = None
    rate: float | None = None  # that a sound must have


def name_of(sample: Sample) -> str:
    return os.fspath(sample) if isinstance(sample, str | os.PathLike) else "the sample"


class Feeder:
    """Makes the arrays for a runner's `ports`, by the names that the report gives those inputs."""

    def __init__(self, report: Analysis, source: Input, ports: Sequence[Port], scaling: Scaling) -> None:
        names = {report.nodes[each.key].tensor: each.name for each in report.inputs}
        self._report, self._source, self._scaling = report, source, scaling
        self._ports = {names.get(port.name, port.name): port for port in ports}
        self._channel_dim = _channel_dim(source)

    def by_port(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        return {port.name: feed[name] for name, port in self._ports.items()}

    def feed(self, sample: Sample, picture_size: Sequence[int] | None = None) -> dict[str, Array]:
        """At the sample's own size, unless it is a picture and `picture_size` is given."""
        try:
            return self._feed(sample, picture_size)
        except RFGraphError as error:
            raise RFGraphError(f"{name_of(sample)}: {error}") from None

    def _feed(self, sample: Sample, picture_size: Sequence[int] | None) -> dict[str, Array]:
        first, is_media = self._source.name, False
        if isinstance(sample, str | os.PathLike):
            is_media = not holds_arrays(sample)
            sample = self._media(sample, picture_size) if is_media else read_arrays(sample)
        given = sample if isinstance(sample, Mapping) else {first: sample}
        arrays = {name: as_numpy(array) for name, array in given.items()}
        for name, array in arrays.items():
            if name not in self._ports and name not in self._report.rows:
                raise no_such("input", name, self._ports)
            if array.dtype.kind not in "fiub" or not np.isfinite(array).all():
                raise RFGraphError(f"the values for '{name}' are not all plain, finite numbers")
        if first not in arrays:
            raise RFGraphError(f"it has no array for input '{first}'")
        arrays[first] = self._scaled(self._with_all_dims(arrays[first]), is_media)
        return {name: arrays[name] if name in arrays else self._usual(name) for name in self._ports}

    def _media(self, path: str | os.PathLike[str], picture_size: Sequence[int] | None) -> Array:
        source, dim = self._source, self._channel_dim
        channels = 1 if dim is None else source.shape[dim]
        if len(source.axes) > 2:
            raise RFGraphError(f"input '{source.name}' has {len(source.axes)} spatial axes; give a .npy file")
        media = read_picture(path, channels, picture_size) if len(source.axes) == 2 else read_sound(path, channels)
        if media.rate and self._scaling.rate and media.rate != round(self._scaling.rate):
            raise RFGraphError(
                f"it has {rate_text(media.rate)} samples a second, and the model takes "
                f"{rate_text(self._scaling.rate)}; resample it"
            )
        values = media.values[0] if dim is None else media.values
        places = [*source.axes] if dim is None else [dim, *source.axes]
        values = values.reshape(values.shape + (1,) * (len(source.shape) - values.ndim))
        return np.moveaxis(values, range(len(places)), places)

    def _with_all_dims(self, array: Array) -> Array:
        """Dimensions of length 1 may be left out, and one sample fills a whole batch."""
        source, own = self._source, array.shape
        units = [dim for dim, length in enumerate(source.shape) if dim not in source.axes and length == 1]
        missing = max(0, len(source.shape) - array.ndim)
        array = np.expand_dims(array, units[:missing] if len(units) >= missing else list(range(missing)))
        wanted = [array.shape[dim] if dim in source.axes else n for dim, n in zip(range(array.ndim), source.shape)]
        if array.ndim != len(source.shape) or not array.size or list(array.shape[1:]) != wanted[1:]:
            pattern = "x".join("?" if dim in source.axes else str(n) for dim, n in enumerate(source.shape))
            raise RFGraphError(f"it is {dims(own)}, but input '{source.name}' is {pattern}")
        return np.broadcast_to(array, wanted) if array.shape[0] == 1 else array

    def _scaled(self, array: Array, is_media: bool) -> Array:
        dtype, scaling = self._ports[self._source.name].dtype, self._scaling
        values = array.astype(np.result_type(array, np.float32))
        if scaling.scale is None and is_media and dtype.kind in "iu" and dtype.itemsize <= 2:
            limits, darkest = np.iinfo(dtype), 0 if len(self._source.axes) == 2 else -1
            values = (values - darkest) / (1 - darkest) * (limits.max - limits.min) + limits.min
        std = self._by_channel(scaling.std, "std", 1)
        if not std.all():
            raise RFGraphError(f"{argument('std')} must not be 0")
        values = values * self._by_channel(scaling.scale, "scale", 1) - self._by_channel(scaling.mean, "mean", 0)
        return as_type(values / std, dtype)

    def _by_channel(self, given: Numbers | None, name: str, usual: float) -> Array:
        source, dim = self._source, self._channel_dim
        channels = 1 if dim is None else source.shape[dim]
        try:
            numbers = np.asarray(usual if given is None else given, np.float32).ravel()
        except (TypeError, ValueError):
            numbers = np.empty(0, np.float32)
        if len(numbers) not in (1, channels) or not np.isfinite(numbers).all():
            raise RFGraphError(
                f"{argument(name)} should be one number, or one for each of the input's {channels} channels"
            )
        return numbers.reshape([len(numbers) if each == dim else 1 for each in range(len(source.shape))])

    def _usual(self, name: str) -> Array:
        """State starts at zero, and a model that lists the rates it takes gets one. Nothing else is guessed."""
        report, port = self._report, self._ports[name]
        if name in report.rows:
            other = report.input(name)
            if other.key in report.wiring(self._source).states:
                return np.zeros(other.shape, port.dtype)
            if port.choices and prod(other.shape) == 1:
                rate = self._scaling.rate
                return np.full(other.shape, rate if rate in port.choices else port.choices[0], port.dtype)
        raise RFGraphError(f"the model also needs '{name}'; give a .npz file, or a dict, with an array for each input")


def as_type(values: Array, dtype: np.dtype[Any]) -> Array:
    """Whole numbers are rounded and clipped, where a plain cast would wrap around."""
    if dtype.kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(values, dtype)


def _channel_dim(source: Input) -> int | None:
    """The last dimension that is neither spatial nor the batch, and has more than one index."""
    first = 1 if len(source.shape) > len(source.axes) + 1 or len(source.axes) == 1 else 0
    others = [dim for dim in range(first, len(source.shape)) if dim not in source.axes and source.shape[dim] > 1]
    return others[-1] if others else None
