import numpy as np
import pytest
import torch

from gaex import _kernels

torch.set_num_threads(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[16, 8, 4])
def every_vector_width(request):
    _kernels.limit_lanes(request.param)
    yield
    _kernels.limit_lanes(16)
