import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """As the product runs. On a busy machine, torch's threads spend their time waiting for each other."""
    torch.set_num_threads(1)
