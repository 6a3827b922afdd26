import pytest

from support.workflows import make_yearly


@pytest.fixture
def yearly(request, root, bubblewrap):
    return make_yearly(request, root)
