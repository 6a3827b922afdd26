import pytest

from support.reports import make_study


@pytest.fixture
def study(request, root):
    return make_study(request, root)


@pytest.fixture
def chain(study):
    return study.chain()
