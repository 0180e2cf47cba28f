"""Actions, observations and their statistics, apart from any engine."""

import json

import numpy as np
import pytest
import torch
from gymnasium import spaces

from engines.common.convolution import ImageDecoder, ImageEncoder
from engines.common.interfaces import Transition
from engines.gym import saved_spaces
from engines.gym.actions import Actions
from engines.gym.graph import decoded
from engines.gym.normaliser import Normaliser
from engines.gym.observations import Observations, image_in
from engines.runtime import JobError
from engines.util.files import to_json

ACTIONS = [
    spaces.Discrete(3, start=5),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 7]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(np.float32([0, 10]), np.float32([1, 20])),
    spaces.Box(-3, 4, (2, 2), np.int8),
    spaces.Box(0, 1, (), np.float64),
    spaces.Box(np.float32([5, -np.inf]), np.float32([np.inf, np.inf])),
    spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (2,)),
]


@pytest.mark.parametrize("space", ACTIONS, ids=str)
def test_every_decoded_action_is_valid_and_the_graph_agrees(space):
    actions = Actions(space)
    flat = np.array([actions.flat.sample() for _ in range(50)])
    flat = flat * 1.5 if isinstance(space, spaces.Box) else flat
    raw = actions.decode(flat)
    assert all(space.contains(raw[at, ...]) for at in range(50)) and len(np.unique(raw)) > 1
    np.testing.assert_allclose(decoded(actions, torch.from_numpy(flat)), raw, rtol=1e-5, atol=1e-6)


def test_each_whole_number_of_a_box_gets_an_equal_share():
    chosen = Actions(spaces.Box(-1, 2, (1,), np.int64)).decode(np.linspace(-0.9999, 0.9999, 400))
    assert dict(zip(*np.unique(chosen, return_counts=True), strict=True)) == {-1: 100, 0: 100, 1: 100, 2: 100}


@pytest.mark.parametrize(("bound", "half"), [(1e3, 500), (1e6, 0.5), (3e38, 0.5), (np.inf, 0.5)])
def test_an_enormous_bound_counts_as_none(bound, half):
    assert Actions(spaces.Box(-bound, bound, (1,))).decode(np.array([[0.5]])).item() == half


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((36, 40, 3), (1, 36, 40, 3)),
        ((3, 36, 40), (3, 36, 40, 1)),
        ((17, 13), (1, 17, 13, 1)),
        ((4, 21, 84, 3), (4, 21, 84, 3)),
        ((4, 3, 21, 84), (12, 21, 84, 1)),
        ((7, 7, 3), None),
        ((128,), None),
    ],
)
def test_images_of_any_layout_are_encoded_and_rebuilt(shape, layout):
    image = image_in(spaces.Box(0, 255, shape, np.uint8))
    assert image == layout and image_in(spaces.Box(0, 3, shape, np.uint8)) is None
    if image:
        pixels = torch.rand(2, 5, int(np.prod(shape)))
        assert ImageDecoder(image)(ImageEncoder(image)(pixels)).shape == pixels.shape


@pytest.mark.parametrize("part", [spaces.Sequence(spaces.Discrete(2)), spaces.Space()])
def test_an_observation_of_no_fixed_size_is_refused_by_name(part):
    with pytest.raises(JobError, match=f"hold a {type(part).__name__}, which has no fixed size"):
        Observations(spaces.Dict({"position": spaces.Discrete(2), "mission": part}))


@pytest.mark.parametrize("actions", ACTIONS, ids=str)
def test_spaces_survive_a_policy_file(actions):
    inner = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 255, (16, 16), np.uint8)])
    observed = spaces.Dict([("z", actions), ("a", inner)])
    saved = json.loads(to_json(saved_spaces.save(Observations(observed), Actions(actions))))
    observations, loaded = saved_spaces.load(saved)
    assert (observations.space, list(observations.space), loaded.space) == (observed, ["z", "a"], actions)


def observed(inputs, rewards, gamma=0.5):
    normaliser = Normaliser(inputs.shape[-1], gamma)
    for time, (reached, reward) in enumerate(zip(inputs, rewards, strict=True)):
        first = np.full(len(reward), time % 2 == 0)
        normaliser.observe(Transition(None, first, None, reward, None, None, reached, None))
    return normaliser


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_the_normaliser_has_the_exact_moments_at_any_scale(unit):
    rng = np.random.default_rng(0)
    inputs = (rng.normal([3, -1, 7, 0], [1, 5, 0, 0], (20, 6, 4)) * unit).astype(np.float32)
    normaliser = observed(inputs, np.full((20, 6), 2 * unit, np.float32))
    scaled = Normaliser.saved_in(normaliser.weights()).inputs(inputs.reshape(-1, 4))
    np.testing.assert_allclose([scaled.mean(0), scaled.std(0)], [[0, 0, 0, 0], [1, 1, 0, 0]], atol=1e-4)
    np.testing.assert_allclose(normaliser.tensor(torch.from_numpy(inputs)).reshape(-1, 4), scaled, atol=1e-5)
    # The returns are 2 and 3 by turns, since an episode has two steps.
    assert normaliser.reward_scale() * unit == pytest.approx(6.5**-0.5)
    assert normaliser.reward_scale(1000, at_most=30) * unit == pytest.approx(10)
