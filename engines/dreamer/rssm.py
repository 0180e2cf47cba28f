"""The recurrent state-space model (RSSM): the latent state and its dynamics."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.common.convolution import ImageEncoder
from engines.common.interfaces import Image
from engines.dreamer.latents import Categorical, Gaussian, Latent
from engines.dreamer.maths import symexp, symlog
from engines.dreamer.networks import Dense, State, StateLayer, stack
from engines.dreamer.settings import Model

MIN_INPUT_STD = 0.05


class Symlog(nn.Module):
    """Symlog of the inputs, optionally standardised so that all weigh equally in reconstruction."""

    centre: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def fit(self, inputs: Tensor) -> None:
        spread, centre = torch.std_mean(symlog(inputs), 0, correction=0)
        self.centre.copy_(centre)
        self.spread.copy_(spread.clamp(min=MIN_INPUT_STD))

    def forward(self, inputs: Tensor) -> Tensor:
        return (symlog(inputs.float()) - self.centre) / self.spread

    def inverse(self, symlog_inputs: Tensor) -> Tensor:
        return symexp(symlog_inputs * self.spread + self.centre)


class Pixels(nn.Module):
    """What stands in for `Symlog` where inputs are an image's bytes."""

    def fit(self, inputs: Tensor) -> None:
        pass

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.float() / 255

    def inverse(self, pixels: Tensor) -> Tensor:
        return pixels * 255


class RSSM(nn.Module):
    def __init__(self, model: Model, input_size: int, action_size: int, image: Image | None = None) -> None:
        super().__init__()
        width = model.hidden_size
        self.latent: Latent = (
            Categorical(model.latent_size, model.classes, model.unimix)
            if model.latent == "categorical"
            else Gaussian(model.latent_size)
        )
        self.sizes = model.recurrent_size, self.latent.size
        self.symlog = Pixels() if image else Symlog(input_size)
        convolutions = [ImageEncoder(image)] if image else []
        self.encoder = nn.Sequential(
            *convolutions,
            Dense(convolutions[0].size if image else input_size, width),
            *(Dense(width, width) for _ in range(model.world_layers - 1)),
            # The input's half of the posterior's first layer, which need not wait for the recurrence.
            nn.Linear(width, width, bias=False),
        )
        self.entry = StateLayer(action_size, self.latent.size, width)
        self.gates = nn.Linear(width + model.recurrent_size, 3 * model.recurrent_size, bias=False)
        self.gate_norm = nn.LayerNorm(3 * model.recurrent_size)
        # The update gate starts mostly shut, so that memory lasts.
        nn.init.constant_(self.gate_norm.bias[-model.recurrent_size :], -1)
        self.prior_net = nn.Sequential(
            Dense(model.recurrent_size, width), nn.Linear(width, self.latent.output_size)
        )
        self.recall = nn.Linear(model.recurrent_size, width, bias=False)
        self.posterior_norm = nn.LayerNorm(width)
        self.posterior_output = nn.Linear(width, self.latent.output_size)

    def initial(self, count: int) -> State:
        return State(*(self.gates.weight.new_zeros(count, size) for size in self.sizes))

    def advance(self, state: State, action: Tensor) -> Tensor:
        """The GRU: the memory after an action."""
        gru_input = self.entry(action, state.latent)
        gates = self.gate_norm(self.gates(torch.cat([gru_input, state.memory], -1))).float()
        reset, candidate, update = gates.chunk(3, -1)
        return torch.lerp(state.memory, torch.tanh(reset.sigmoid() * candidate), update.sigmoid())

    def prior(self, memory: Tensor) -> Tensor:
        return self.latent.stats(self.prior_net(memory).float())

    def posterior(
        self, state: State, action: Tensor, embedding: Tensor, not_first: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The next memory and the latent's posterior. `not_first` is 0 where an episode starts."""
        memory = self.advance(state, action) * not_first
        hidden = functional.silu(self.posterior_norm(self.recall(memory) + embedding), inplace=True)
        return memory, self.latent.stats(self.posterior_output(hidden).float())

    def observe(self, symlog_inputs: Tensor, actions: Tensor, first: Tensor) -> tuple[State, Tensor]:
        """The states along sequences [time, batch], and their posteriors. Each action led to its input."""
        state, states, posteriors = self.initial(symlog_inputs.shape[1]), [], []
        not_first = (~first).float().unsqueeze(-1)
        not_first[0] = 0
        for step in zip(actions, self.encoder(symlog_inputs), not_first, strict=True):
            memory, posterior = self.posterior(state, *step)
            state = State(memory, self.latent.sample(posterior))
            states.append(state)
            posteriors.append(posterior)
        return stack(states), torch.stack(posteriors)

    def imagine(self, state: State, action: Tensor) -> State:
        """One step without an input. A sparse state stays sparse."""
        memory = self.advance(state, action)
        if isinstance(self.latent, Categorical) and not state.latent.is_floating_point():
            return State(memory, self.latent.sample_sparse(self.prior(memory)))
        return State(memory, self.latent.sample(self.prior(memory)))

    def sparse(self, state: State) -> State:
        """The state with a sparse latent, faster on a CPU but not differentiable. GPUs keep it dense."""
        if isinstance(self.latent, Categorical) and state.latent.is_cpu:
            return State(state.memory, self.latent.sparse(state.latent))
        return state
