import pytest

from tests.api.series.driver import Scene
from tests.harness import Daemon


@pytest.fixture(scope="session")
def series_daemon(tmp_path_factory):
    """Not `manual_daemon`, whose other users would be hurt by jumps of 50 years."""
    daemon = Daemon(tmp_path_factory.mktemp("data"), "--manual-clock")
    try:
        yield daemon.start()
    finally:
        daemon.close()


@pytest.fixture
def unwatched(series_daemon, namespace):
    """A scene with no subscriber yet."""
    scene = Scene(series_daemon, namespace)
    yield scene
    scene.close()


@pytest.fixture
def scene(unwatched):
    unwatched.subscribe()
    return unwatched


@pytest.fixture
def scene_from(start_daemon):
    """A scene on a daemon of its own, which can `crash`."""

    def start(instant="2027-01-01T00:00:00Z"):
        scene = Scene(start_daemon("--manual-clock", "--clock-start", instant))
        scene.subscribe()
        return scene

    return start
