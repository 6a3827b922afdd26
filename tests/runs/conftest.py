import pytest

from support.analyses import make_analyses


@pytest.fixture
def study(request, root):
    """A project whose runs are on `host`."""
    return make_analyses(request, root)


@pytest.fixture(params=["host", pytest.param("docker", marks=pytest.mark.slow)])
def anywhere(request, study):
    """The same, once isolated on `host` and once in a container."""
    return study.on(request, request.param)
