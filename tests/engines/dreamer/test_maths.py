"""Dreamer's transforms, distributions and losses, against values worked by hand."""

import math

import pytest
import torch
from torch import distributions, tensor
from torch.testing import assert_close

from engines.dreamer.actors import make_actor
from engines.dreamer.latents import MIN_STD, Categorical, Gaussian, balanced_kl, draw, unimix
from engines.dreamer.maths import ReturnScale, TwoHot, lambda_returns, symexp, symlog
from engines.dreamer.networks import StateLayer
from engines.dreamer.settings import Model


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_symlog_and_its_inverse():
    values = tensor([0, math.e - 1, 1 - math.e**2, 999])
    assert_close(symlog(values), tensor([0, 1, -2, 6.907755]))
    assert_close(symexp(symlog(values)), values)


def test_two_hot_splits_a_value_between_its_neighbours():
    two_hot = TwoHot(5, limit=8)
    assert_close(two_hot.bins, tensor([-8.0, -2, 0, 2, 8]))
    bins, weights = two_hot.encode(tensor([3.5, -0.5, 0, 100, -100]))
    expected = [
        [0, 0, 0, 0.75, 0.25],
        [0, 0.25, 0.75, 0, 0],
        [0, 0, 1, 0, 0],
        [0, 0, 0, 0, 1],
        [1, 0, 0, 0, 0],
    ]
    assert_close(torch.zeros(5, 5).scatter_add(1, bins, weights), tensor(expected))


def test_two_hot_mean_and_loss():
    two_hot, logits = TwoHot(5, limit=8), tensor([[0.1, 0.1, 0.2, 0.4, 0.2]]).log()
    assert_close(two_hot.mean(logits), tensor([1.4]))
    loss = -0.75 * math.log(0.4) - 0.25 * math.log(0.2)
    assert_close(two_hot.loss(logits, tensor([[3.5]])), tensor([loss]))
    assert_close(two_hot.loss(logits, tensor([[3.5, -8]])), tensor([loss - math.log(0.1)]))


def test_an_untrained_head_predicts_nothing_however_wide_its_bins():
    assert abs(TwoHot(255, limit=1e6).mean(torch.zeros(1, 255))) < 0.01


@pytest.mark.parametrize(
    ("trace", "discounts", "expected"),
    [
        (0.5, [0.9, 0.9, 0.9], [16.525, 24.5, 30]),
        (0.0, [0.9, 0.9, 0.9], [10, 20, 30]),
        (1.0, [0.9, 0.9, 0.9], [27.1, 29, 30]),
        (0.5, [0.9, 0.0, 0.9], [6.4, 2, 30]),
    ],
)
def test_lambda_returns(trace, discounts, expected):
    returns = lambda_returns(tensor([1.0, 2, 3]), tensor(discounts), tensor([10.0, 20, 30]), trace)
    assert_close(returns, tensor(expected, dtype=torch.float32))


def test_returns_are_scaled_by_their_percentiles_but_never_up():
    with_outlier = torch.cat([torch.arange(100.0), tensor([1e9])])
    scale = ReturnScale(rate=0.5)
    assert_close(scale(with_outlier), tensor(90.0))
    assert_close(scale(torch.zeros(101)), tensor(30.0))
    assert ReturnScale()(torch.arange(101.0) / 1000) == 1


def test_unimix_keeps_every_class_possible():
    assert_close(unimix(tensor([1000.0, 0, 0, 0]), 0.01), tensor([0.9925, 0.0025, 0.0025, 0.0025]))


def test_draws_follow_their_probabilities():
    probabilities = tensor([0.1, 0.0, 0.6, 0.3])
    counts = draw(probabilities.expand(20_000, 4)).bincount()
    assert_close(counts / 20_000, probabilities, atol=0.01, rtol=0)


def test_a_categorical_sample_is_one_hot_with_the_gradient_of_its_probabilities():
    stats = tensor([[0.2, 0.8], [0.5, 0.5]], requires_grad=True)
    sample = Categorical(2, 2, 0.01).sample(stats)
    assert sample.view(2, 2).sort().values.tolist() == [[0, 1], [0, 1]]
    sample.backward(tensor([1.0, 2, 3, 4]))
    assert stats.grad.tolist() == [[1, 2], [3, 4]]


def test_kl_of_both_latents():
    posterior, prior = tensor([[0.5, 0.5], [0.9, 0.1]]), tensor([[0.25, 0.75], [0.5, 0.5]])
    assert_close(Categorical(2, 2, 0.01).kl(posterior, prior), tensor(0.143841 + 0.368064))

    def normal(mean, std):
        return tensor([mean, math.log(math.expm1(std - MIN_STD))])

    assert_close(Gaussian(1).kl(normal(1, 1), normal(0, 2)), tensor(math.log(2) + 2 / 8 - 0.5))


@pytest.mark.parametrize(("free_nats", "loss", "moved"), [(0.1, 1.1 * 0.143841, 1), (1.0, 1.1, 0)])
def test_balanced_kl_moves_the_prior_most_and_nothing_below_the_free_nats(free_nats, loss, moved):
    posterior, prior = tensor([[0.5, 0.5]], requires_grad=True), tensor([[0.25, 0.75]], requires_grad=True)
    found, kl = balanced_kl(Categorical(1, 2, 0.01), posterior, prior, free_nats, pull=0.1)
    found.backward()
    assert_close((found, kl), (tensor(loss), tensor(0.143841)))
    assert_close(prior.grad, moved * tensor([[-2, -2 / 3]]))
    assert_close(posterior.grad, moved * 0.1 * tensor([[1 + math.log(2), 1 + math.log(2 / 3)]]))


def test_a_sparse_latent_gives_what_its_one_hot_vector_gives():
    latent, layer = Categorical(20, 16, 0.01), StateLayer(3, 320, 7)
    vector, upstream = torch.randn(4, 5, 3), torch.randn(4, 5, 7)
    dense = latent.sample(latent.stats(torch.randn(4, 5, 320)))
    outputs = [layer(vector, form) for form in (dense, latent.sparse(dense))]
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(output, list(layer.parameters()), upstream) for output in outputs))


def test_the_tanh_normal_agrees_with_torchs_and_keeps_its_least_spread():
    actor = make_actor(Model(), (2, 2), 1, discrete=False)
    output = tensor([0.5, -100.0]).repeat(20_000, 1)
    action, raw_sample = actor.sample(output)
    assert action.atanh().std().item() == pytest.approx(0.2, rel=0.02)
    normal = distributions.Normal(actor.mode(output).atanh(), 0.2)
    log_probability, entropy = actor.log_prob_and_entropy(output, raw_sample)
    constant = 0.5 * math.log(2 * math.pi)
    assert_close(log_probability - constant, normal.log_prob(action.atanh())[:, 0], atol=1e-3, rtol=0)
    squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    assert_close(entropy.mean(), -squashed.log_prob(action).mean(), atol=0.02, rtol=0)
