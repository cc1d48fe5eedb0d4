import pytest

import pmat
from tests import paths


@pytest.fixture(params=["numpy", "cuda"])
def typ(request):
    """Runs the test with each backend as the default. The layers add no kernels, so that is paths enough."""
    if request.param == "cuda":
        paths.need_cuda()
    with pmat.use_backend(request.param):
        yield request.param
