import os

import pytest
import torch

from tests.models import support
from tests.models.stand_in import DEVICE, StandIn


@pytest.fixture(autouse=True)
def one_thread():
    """As the product runs. On a busy machine, torch's threads spend their time waiting for each other."""
    torch.set_num_threads(1)


needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    """A device other than the CPU."""
    if request.param == "cuda":
        yield torch.device("cuda", 0)
    else:
        request.getfixturevalue("stand_in")
        yield DEVICE


@pytest.fixture
def stand_in():
    with StandIn() as mode:
        yield mode


def pytest_generate_tests(metafunc):
    """With a GPU, a test file that sets ON_EITHER_DEVICE runs twice. MODELS_ON=stand-in simulates that."""
    others = [os.environ["MODELS_ON"]] if "MODELS_ON" in os.environ else ["cuda"] * torch.cuda.is_available()
    if others and getattr(metafunc.module, "ON_EITHER_DEVICE", False):
        metafunc.parametrize("built_on", ["cpu", *others], indirect=True)


@pytest.fixture(autouse=True)
def built_on(request, monkeypatch):
    name = getattr(request, "param", "cpu")
    if name == "stand-in":
        request.getfixturevalue("stand_in")
    monkeypatch.setattr(support, "BUILT_ON", DEVICE if name == "stand-in" else torch.device(name))
