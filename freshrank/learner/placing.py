"""What the `device` setting decides."""

import logging
from functools import cache
from typing import TYPE_CHECKING

import torch

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.models.network import Network

if TYPE_CHECKING:
    from freshrank.retrieval.index import Index

log = logging.getLogger(__name__)


def device_of(settings: Settings) -> torch.device:
    if settings.device != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", 0)
    if settings.device == "cuda":
        raise FreshrankError(
            f"device is cuda, but torch {torch.__version__} finds no GPU: check the driver with nvidia-smi,"
            " give the container a GPU, or set device to auto or cpu"
        )
    return torch.device("cpu")


def place(settings: Settings, *networks: Network) -> None:
    for network in networks:
        network.place(device_of(settings))


def matching_index(settings: Settings) -> "Index":
    # Imported here, since a learner has no use for FAISS.
    from freshrank.retrieval import gpu_index, index

    bits, threads = settings.matcher_bits, settings.threads
    if device_of(settings).type == "cuda":
        if gpu_index.available():
            return gpu_index.OverlaidIndex(bits, threads, gpu_index.uploader())
        _say_that_matching_stays()
    return index.FaissIndex(bits, threads)


@cache
def _say_that_matching_stays() -> None:
    log.warning(
        "matching stays on the CPU, since FAISS finds no GPU: install faiss-gpu in place of faiss-cpu"
    )
