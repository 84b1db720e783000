import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from quietarm.errors import InvalidInput, UnsafeUse
from quietarm.federation.masks import Masker, add_up

MASKERS = [Masker() for _ in range(4)]
KEYS = [masker.public_key for masker in MASKERS]
ZEROS = np.zeros(64, np.int64)


def masked_zeros(site, **changes):
    return MASKERS[site].mask(ZEROS, **{"sync": 1, "roster": KEYS, "quorum": 2} | changes)


def looks_random(vector):
    return np.abs(vector.astype(float)).mean() > 2**60


@given(arrays(np.int64, (4, 5), elements=st.integers(-(2**60), 2**60)), st.permutations(KEYS))
def test_masks_cancel_over_the_roster_in_any_order(vectors, shuffled):
    before = vectors.copy()
    masked = [
        masker.mask(vector, sync=3, roster=shuffled if site % 2 else KEYS, quorum=4)
        for site, (masker, vector) in enumerate(zip(MASKERS, vectors, strict=True))
    ]
    assert add_up(masked).tolist() == [sum(map(int, column)) for column in before.T]
    assert (vectors == before).all()


def test_no_part_of_a_roster_unmasks():
    for size in (1, 2, 3):
        for part in itertools.combinations(range(4), size):
            assert looks_random(add_up([masked_zeros(site) for site in part]))


@pytest.mark.parametrize("change", [{"sync": 2}, {"context": b"other"}, {"roster": KEYS[:3]}])
def test_sites_that_disagree_on_anything_do_not_unmask(change):
    first = masked_zeros(0, roster=KEYS[:2])
    assert not add_up([first, masked_zeros(1, roster=KEYS[:2])]).any()
    assert looks_random(add_up([first, masked_zeros(1, **{"roster": KEYS[:2]} | change)]))


def test_short_padded_and_foreign_rosters_are_refused():
    for roster in (KEYS[:2], KEYS[:2] * 2, KEYS[1:]):
        with pytest.raises(UnsafeUse):
            masked_zeros(0, roster=roster, quorum=3)


def test_a_key_that_forces_a_known_secret_is_refused():
    with pytest.raises(InvalidInput, match="not a usable masking key"):
        masked_zeros(0, roster=[KEYS[0], bytes(32)])
