import pytest


@pytest.fixture(params=["local", "url"])
def root(request, tmp_path):
    """An empty folder, on disk and at a URL."""
    return str(tmp_path) if request.param == "local" else f"memory://{tmp_path.parent.name}/{tmp_path.name}"
