import pytest

from tests.network.world import World


@pytest.fixture
def new_world(tmp_path_factory):
    worlds = []

    def make(*arguments, **settings):
        worlds.append(World(tmp_path_factory.mktemp("world"), *arguments, **settings))
        return worlds[-1]

    yield make
    for world in worlds:
        world.stop()
