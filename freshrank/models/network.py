"""The base of every trained model: dense weights in one flat array, plus its embedding tables."""

import math

import numpy as np
import torch
from numba import njit
from torch import nn

from freshrank.models.affine import affine
from freshrank.models.embedding import Embedding
from freshrank.models.link import DeviceLink, Link
from freshrank.state.table import Section, Values


class Network(nn.Module):
    """A subclass builds its layers, then calls `seal`.

    An `Embedding` or any other `Section` that is an attribute of it, or of a module within it, is found.
    """

    embeddings: dict[str, Embedding]
    link = Link()

    def seal(self, random: np.random.Generator) -> None:
        """Draw the starting weights, and move them into one array for the optimizer and for deltas."""
        self._declared: dict[str, Section] = {
            f"{path}.{name}".lstrip("."): part
            for path, module in self.named_modules()
            for name, part in vars(module).items()
            if isinstance(part, Section)
        }
        self.embeddings = {name: part for name, part in self._declared.items() if isinstance(part, Embedding)}
        self._observers = [module for module in self.modules() if isinstance(module, Observer)]
        size = sum(parameter.numel() for parameter in self.parameters())
        self.dense = Values(
            weights=np.zeros(size, np.float32),
            train_moments=np.zeros((2, size), np.float32),
            train_steps=np.zeros(1),
        )
        self._gradient = np.zeros(size, np.float32)
        start = 0
        for module in self.modules():
            for parameter in module.parameters(recurse=False):
                place, start = slice(start, start + parameter.numel()), start + parameter.numel()
                weights = self.dense["weights"][place].reshape(parameter.shape)
                if isinstance(module, Linear):
                    weights[...] = module.starting(parameter, random)
                else:
                    weights[...] = parameter.detach().numpy()
                parameter.data = torch.from_numpy(weights)
                parameter.grad = torch.from_numpy(self._gradient[place].reshape(parameter.shape))

    def place(self, device: torch.device) -> None:
        """Compute there from now on. Callers still give numpy arrays, and get tensors on the CPU."""
        if device != self.link.device:
            assert not isinstance(self.link, DeviceLink), "a network leaves the CPU only once"
            self.link = DeviceLink(self, self.dense["weights"], self._gradient, self.embeddings, device)

    def sections(self) -> dict[str, Section]:
        return {"dense": self.dense, **self._declared}

    def learn(self, loss: torch.Tensor, rate: float) -> bool:
        """One step down `loss`. If it or any gradient is not finite, nothing changes and this is False."""
        loss.backward()
        fetched = self.link.fetch_gradients()
        sparse = [(table, *table.gradients(fetched.get(name, ()))) for name, table in self.embeddings.items()]
        norms = [np.vdot(self._gradient, self._gradient), *(np.vdot(sums, sums) for _, _, sums in sparse)]
        finite = all(map(math.isfinite, [loss.item(), *norms]))
        if finite:
            self.dense["train_steps"][0] += 1
            steps = self.dense["train_steps"][0]
            _adam(self.dense["weights"], self._gradient, self.dense["train_moments"], steps, rate)
            self.dense.touch()
            for embedding, rows, sums in sparse:
                if len(rows):
                    embedding.descend(rows, sums)
        for observer in self._observers:
            observer.after_step(finite)
        self._gradient[:] = 0
        return finite


class Observer(nn.Module):
    """A layer that learns from what passes through it. It changes only in `learn`, as the weights do."""

    def after_step(self, taken: bool) -> None:
        raise NotImplementedError


class Linear(nn.Linear):
    """A dense layer that `seal` starts from the model's seed, at `gain` times the usual size."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias)
        self.gain = gain

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return affine(x, self.weight, self.bias)

    def reset_parameters(self) -> None:
        """Leaves torch's global generator alone: it belongs to the program that embeds freshrank."""

    def starting(self, parameter: nn.Parameter, random: np.random.Generator) -> np.ndarray:
        scale = 0.0 if parameter is self.bias else self.gain / np.sqrt(self.in_features)
        return scale * random.standard_normal(tuple(parameter.shape))


@njit(cache=True, nogil=True, fastmath=True)
def _adam(weights: np.ndarray, gradient: np.ndarray, moments: np.ndarray, steps: float, rate: float) -> None:
    first, second = moments[0], moments[1]
    step = np.float32(rate * np.sqrt(1 - 0.995**steps) / (1 - 0.9**steps))
    tiny = np.float32(1e-12)  # keeps idle moments from fading into denormal numbers, which are slow
    for i in range(len(weights)):
        first[i] += np.float32(0.1) * (gradient[i] + tiny - first[i])
        second[i] += np.float32(0.005) * (gradient[i] * gradient[i] + tiny - second[i])
        weights[i] -= step * first[i] / (np.sqrt(second[i]) + np.float32(1e-4))
