"""A BERT encoder's weights as plain arrays, with its large matrices in eight bits."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.runtime.threads import blocks

Float32 = NDArray[np.float32]

LARGEST_STEP = 127
_ROWS_AT_ONCE = 4096


class Quantized(NamedTuple):
    """A matrix as ``steps * scales[:, None]``."""

    steps: NDArray[np.int8]
    scales: Float32

    @classmethod
    def of(cls, matrix: Any, n_rows: int) -> Self:
        """``matrix`` need only give slices of rows, so a large one is never whole in memory."""
        steps, scales = [], []
        for rows in blocks(n_rows, _ROWS_AT_ONCE):
            part = np.asarray(matrix[rows], np.float32)
            scales.append(np.abs(part).max(axis=1).clip(1e-12) / np.float32(LARGEST_STEP))
            steps.append(np.rint(part / scales[-1][:, None]).astype(np.int8))
        return cls(np.concatenate(steps), np.concatenate(scales))

    def rows(self, chosen: NDArray[np.integer]) -> Float32:
        return np.asarray(self.steps[chosen] * self.scales[chosen][..., None])

    def to_state(self) -> State:
        return {"steps": self.steps, "scales": self.scales}

    @classmethod
    def from_state(cls, state: Reader, shape: tuple[int | None, int | None]) -> Self:
        steps = state.array("steps", np.int8, shape)
        state.require(steps.size, "a matrix of the encoder is empty")
        return cls(steps, _finite(state, "scales", (len(steps),)))


class Linear(NamedTuple):
    """``inputs @ matrix.T + bias``."""

    matrix: Quantized
    bias: Float32

    def to_state(self) -> State:
        return self.matrix.to_state() | {"bias": self.bias}

    @classmethod
    def from_state(cls, state: Reader, shape: tuple[int | None, int]) -> Self:
        matrix = Quantized.from_state(state, shape)
        return cls(matrix, _finite(state, "bias", matrix.scales.shape))


class Norm(NamedTuple):
    """Layer normalisation."""

    gain: Float32
    bias: Float32

    def to_state(self) -> State:
        return {"gain": self.gain, "bias": self.bias}

    @classmethod
    def from_state(cls, state: Reader, width: int) -> Self:
        return cls(_finite(state, "gain", (width,)), _finite(state, "bias", (width,)))


class Layer(NamedTuple):
    attention_in: Linear
    """The queries, keys and values, stacked."""

    attention_out: Linear
    attention_norm: Norm
    feed_in: Linear
    feed_out: Linear
    feed_norm: Norm

    def to_state(self) -> State:
        return {name: part.to_state() for name, part in self._asdict().items()}

    @classmethod
    def from_state(cls, state: Reader, width: int) -> Self:
        feed_in = Linear.from_state(state.section("feed_in"), (None, width))
        return cls(
            Linear.from_state(state.section("attention_in"), (3 * width, width)),
            Linear.from_state(state.section("attention_out"), (width, width)),
            Norm.from_state(state.section("attention_norm"), width),
            feed_in,
            Linear.from_state(state.section("feed_out"), (width, len(feed_in.bias))),
            Norm.from_state(state.section("feed_norm"), width),
        )


@dataclass(frozen=True, eq=False)
class BertWeights:
    tokens: Quantized
    positions: Float32
    """A row for each token that is read of a text, with the first segment's vector added."""

    norm: Norm
    layers: list[Layer]
    n_heads: int
    epsilon: float

    @property
    def width(self) -> int:
        return int(self.positions.shape[1])

    def to_state(self) -> State:
        return {
            "tokens": self.tokens.to_state(),
            "positions": self.positions,
            "norm": self.norm.to_state(),
            "layers": [layer.to_state() for layer in self.layers],
            "n_heads": self.n_heads,
            "epsilon": self.epsilon,
        }

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        tokens = Quantized.from_state(state.section("tokens"), (None, None))
        width = tokens.steps.shape[1]
        positions = _finite(state, "positions", (None, width))
        n_heads, epsilon = state.value("n_heads", int), state.value("epsilon", float)
        state.require(len(positions) > 2, "the encoder must read at least three tokens")
        state.require(n_heads > 0 and width % n_heads == 0, "the heads must divide the width")
        state.require(0 < epsilon < 1, "epsilon must be between 0 and 1")
        layers = [Layer.from_state(section, width) for section in state.sections("layers")]
        norm = Norm.from_state(state.section("norm"), width)
        return cls(tokens, positions, norm, layers, n_heads, epsilon)


def _finite(state: Reader, name: str, shape: tuple[int | None, ...]) -> Float32:
    array = state.array(name, np.float32, shape)
    state.require((np.abs(array) < 1e6).all(), f"the encoder's {name} must be finite")
    return array
