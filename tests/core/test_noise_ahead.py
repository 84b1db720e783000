"""A large model's noise is drawn while no lock is held."""

import threading

import numpy as np

import quietarm as qa
from quietarm.privacy import noise


def test_a_large_release_draws_nothing_inside_the_transaction(monkeypatch):
    drawers = []

    def samples(kind, scale, size):
        drawers.append(threading.current_thread().name)
        return np.ones(size, np.int64)

    monkeypatch.setattr(noise, "_samples", samples)
    bandit = qa.ContextualBandit(
        dim=100, arms=range(5), privacy=qa.Privacy(1.0), policy="toeplitz-thompson"
    )
    for _ in range(2):
        bandit.feedback_many(bandit.decide_many(contexts=np.zeros((32, 100))).ids, np.zeros(32))
    assert bandit.progress().releases == 4 and set(drawers) == {"quietarm-noise"}


def test_a_sample_in_stock_is_handed_out_once(monkeypatch):
    counter = iter(range(10**9))
    monkeypatch.setattr(noise, "_samples", lambda *drawn: np.fromiter(counter, np.int64, drawn[2]))
    source, size = noise.SecureNoise(), noise.SLOW_DRAW + 1
    source.stock(5.0, size, wait=True)
    drawn = np.concatenate([source.gaussian(5.0, size) for _ in range(3)])
    assert len(set(drawn.tolist())) == 3 * size
