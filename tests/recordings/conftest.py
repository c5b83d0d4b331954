import pytest

from armid.recordings.formats import matlab
from armid.recordings.formats.matlab_decoding import decode_variables


@pytest.fixture
def mat_in_this_process(monkeypatch):
    """Decode MAT files here, since a worker process for every file would take a second each."""

    def load_variables(contents):
        return {path: decode_variables(path, content, 2**32) for path, content in contents.items()}

    monkeypatch.setattr(matlab, "load_variables", load_variables)
