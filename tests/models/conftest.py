import pytest

from tests.models.weights import tiny_language_model, tiny_vision_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_language_model(tmp_path_factory.mktemp("language"))


@pytest.fixture(scope="session")
def tiny_eyes(tmp_path_factory):
    return tiny_vision_model(tmp_path_factory.mktemp("vision"))
