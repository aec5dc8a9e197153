"""Random operators, held to their distributions."""

import numpy as np
import pytest
from oracle import parse

import tempra

COUNT = 100_000


def build(body, device, **constants):
    return tempra.build(parse(f"g (float[N] x) => (float[] y) {{ {body} }}", **constants), device, fast=True)


def draw(engine, fill=0.0):
    return engine(np.full(COUNT, fill, np.float32))


def test_uniform_numbers_fill_their_range_evenly(device):
    y = draw(build("y = RandomUniformLike<low=-1.0, high=3.0, seed=1.0>(x)", device))
    assert np.abs(np.sort(y) - np.linspace(-1, 3, COUNT)).max() < 0.03
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.02


def test_normal_numbers_have_their_quantiles(device):
    y = draw(build(f"y = RandomNormal<shape=[{COUNT}], mean=5.0, scale=2.0, seed=1.0>()", device))
    np.testing.assert_allclose(
        np.quantile(y, [0.02275, 0.15866, 0.5, 0.84134, 0.97725]), [1, 3, 5, 7, 9], atol=0.08
    )


def test_choices_have_their_probabilities(device):
    assert draw(build("y = Bernoulli<seed=1.0>(x)", device), 0.3).mean() == pytest.approx(0.3, abs=0.01)
    logits = np.float32([[7, -np.inf, 7 + np.log(3)]])
    y = draw(build(f"y = Multinomial<sample_size={COUNT}, seed=1.0>(logits)", device, logits=logits))
    np.testing.assert_allclose(np.bincount(y[0]) / COUNT, [0.25, 0, 0.75], atol=0.01)


def test_calls_nodes_and_trips_draw_anew(device):
    body = """a = RandomNormalLike(x) b = RandomNormalLike(x) difference = Sub(a, b)
        y = Loop(two, "") <body = l (int64 i, bool c) => (bool d, float[] r) {
            d = Identity(c) e = RandomNormalLike(x) r = Add(e, difference) }>"""
    engine = build(body, device, two=np.array(2))
    covariance = np.cov(np.concatenate([draw(engine), draw(engine)]))
    np.testing.assert_allclose(covariance, np.kron(np.eye(2), [[3, 2], [2, 3]]), atol=0.15)


@pytest.mark.parametrize("seeded", [True, False])
def test_only_a_seed_makes_engines_repeat(device, seeded):
    body = f"y = RandomUniformLike{'<seed=3.0>' if seeded else ''}(x)"
    first, second = ([draw(engine), draw(engine)] for engine in (build(body, device), build(body, device)))
    assert not np.array_equal(*first)
    assert np.array_equal(first, second) == seeded
