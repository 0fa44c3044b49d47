import pytest
from support.mapped import MappedProject, forking_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with forking_server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def mapped(server, tmp_path):
    """Commits the files. `record()` then makes the map."""
    return lambda files, forked=False: MappedProject(server, tmp_path, files, forked)
