import pytest

from tests.needs import library


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """As in an engine's workers, since these tests play in their own process."""
    torch = library("torch")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
