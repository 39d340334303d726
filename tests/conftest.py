import multiprocessing

import numpy as np
import pytest
import torch

from gaex import _kernels

torch.set_num_threads(1)
# There is one server, and it starts with the first test that needs it. Without this, each of its children loads torch.
multiprocessing.set_forkserver_preload(
    ["gaex.agents.dqn_gaex_chain", "pandas", "torch._dynamo", "torch.utils.tensorboard"]
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[16, 8, 4])
def every_vector_width(request):
    _kernels.limit_lanes(request.param)
    yield
    _kernels.limit_lanes(16)
