"""The recurrent state-space model: what the agent believes, and how that moves when it acts."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.dreamer.latents import Categorical, Gaussian, Latent
from engines.dreamer.maths import symexp, symlog
from engines.dreamer.networks import Dense, State, StateLayer, stack
from engines.dreamer.settings import Model

MIN_SPREAD = 0.05


class Symlog(nn.Module):
    """Inputs in symlog, and optionally in units of their spread, so that each is reconstructed as well."""

    centre: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def fit(self, inputs: Tensor) -> None:
        spread, centre = torch.std_mean(symlog(inputs), 0, correction=0)
        self.centre.copy_(centre)
        self.spread.copy_(spread.clamp(min=MIN_SPREAD))

    def forward(self, inputs: Tensor) -> Tensor:
        return (symlog(inputs) - self.centre) / self.spread

    def undo(self, squashed: Tensor) -> Tensor:
        return symexp(squashed * self.spread + self.centre)


class RSSM(nn.Module):
    def __init__(self, model: Model, input_size: int, action_size: int) -> None:
        super().__init__()
        width = model.hidden_size
        self.latent: Latent = (
            Categorical(model.latent_size, model.classes, model.unimix)
            if model.latent == "categorical"
            else Gaussian(model.latent_size)
        )
        self.sizes = model.recurrent_size, self.latent.size
        self.symlog = Symlog(input_size)
        self.encoder = nn.Sequential(
            Dense(input_size, width),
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
        entered = self.entry(action, state.latent)
        gates = self.gate_norm(self.gates(torch.cat([entered, state.memory], -1))).float()
        reset, candidate, update = gates.chunk(3, -1)
        return torch.lerp(state.memory, torch.tanh(reset.sigmoid() * candidate), update.sigmoid())

    def prior(self, memory: Tensor) -> Tensor:
        return self.latent.stats(self.prior_net(memory).float())

    def posterior(
        self, state: State, action: Tensor, embedding: Tensor, kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The next memory and the latent's distribution. Where `kept` is 0, an episode starts afresh."""
        memory = self.advance(state, action) * kept
        hidden = functional.silu(self.posterior_norm(self.recall(memory) + embedding), inplace=True)
        return memory, self.latent.stats(self.posterior_output(hidden).float())

    def observe(self, squashed: Tensor, actions: Tensor, first: Tensor) -> tuple[State, Tensor]:
        """The states along sequences [time, batch], and their posteriors. Each action led to its input."""
        state, states, posteriors = self.initial(squashed.shape[1]), [], []
        kept = (~first).float().unsqueeze(-1)
        kept[0] = 0
        for step in zip(actions, self.encoder(squashed), kept, strict=True):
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
        """The same state, cheaper to read but closed to gradients. Accelerators prefer to multiply."""
        if isinstance(self.latent, Categorical) and state.latent.is_cpu:
            return State(state.memory, self.latent.sparse(state.latent))
        return state
