from functools import partial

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


@pytest.fixture(params=["sqlite", "postgres"])
def stored_world(request, new_world):
    """The same, where every party has a store, in each database."""
    if request.param == "sqlite":
        return partial(new_world, stored=True)
    server = request.getfixturevalue("postgres")
    return partial(new_world, stored=True, new_store=lambda name: server.new_database())
