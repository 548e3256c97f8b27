"""A ranker is embeddings, history encoders, an interaction network and heads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from freshrank.models.batching import joined, of_like_size
from freshrank.models.embedding import Embedding, ItemEmbedding
from freshrank.models.encoders import Encoder, Scene
from freshrank.models.gaze import Gaze, normalised
from freshrank.models.inputs import TIME_BUCKETS, Actions, Candidates, Requests, time_buckets
from freshrank.models.interaction import Fields, Sent
from freshrank.models.network import Network
from freshrank.models.pool import Pool
from freshrank.models.rat import Rat
from freshrank.models.recipes import RANKERS
from freshrank.models.runs import in_runs
from freshrank.models.sizes import Sizes
from freshrank.models.transfer import Array
from freshrank.models.ubr import Bm25Attention
from freshrank.state.table import Table
from freshrank.state.vocabulary import Vocabulary

__all__ = ["RANKERS", "Logits", "Ranker"]
_NUMBERS_EACH = 256  # about the width of a candidate's fields


class Logits(NamedTuple):
    engaged: torch.Tensor  # [requests, candidates]: of any engagement, if shown
    pick: torch.Tensor  # [requests, candidates]: added to the matcher's logit of being the next engagement
    actions: torch.Tensor  # [requests, candidates, action rows]: log probabilities, if shown


class Ranker(Network):
    def __init__(self, sizes: Sizes, random: np.random.Generator) -> None:
        super().__init__()
        recipe, dim, self.short = RANKERS[sizes.ranker], sizes.dim, sizes.short_history
        self.timed, spread = sizes.time_embeddings, 0.3 / dim**0.5
        rate, calm = 0.2, 0.3
        self.items = ItemEmbedding(dim, sizes.bits, rate, spread, calm)
        self.tokens = Embedding("tokens", dim, rate, spread, calm)
        self.users = Embedding("users", dim, 0.05, calm=calm)  # slow: the history carries what is recent
        self.actions = Embedding("actions", dim, rate, 1 / dim**0.5, calm)
        self.ages = Embedding("fixed", dim, rate, calm=calm)
        self.ages.grow(TIME_BUCKETS)
        self.item_biases = Embedding("items", 1, 0.2, calm=1.0)
        self.token_biases = Embedding("tokens", 1, 0.1, calm=1.0)
        self.action_heads = Embedding("actions", sizes.hidden // 2 + dim + 2, 0.5, calm=1.0)

        self.encoders = nn.ModuleList(encoders := [make(sizes) for make in recipe.encoders])
        self.interaction = recipe.interaction(sizes, sum(encoder.width for encoder in encoders))
        self.seal(random)

    @property
    def pool(self) -> Pool | None:
        """The labelled examples that this ranker searches, if it does."""
        return self.interaction.pool if isinstance(self.interaction, Rat) else None

    def connect(self, spaces: Mapping[str, Vocabulary], catalog: Table) -> None:
        """Give the parts that need them a view of the catalog, and word of each row that loses its id."""
        for encoder in self.encoders:
            if isinstance(encoder, Bm25Attention):
                encoder.connect(catalog)
        if self.pool:
            for space, vocabulary in spaces.items():
                vocabulary.on_drop.append(partial(self.pool.forget, space))

    def fields(
        self,
        requests: Requests,
        candidates: Candidates,
        blind: np.ndarray | None = None,
        times: np.ndarray | None = None,
        with_actions: bool = True,
    ) -> Fields:
        """Embed the inputs and encode the history."""
        scene, sent = self._scene(requests, candidates, blind)
        own, user = scene.candidates, self.users(sent.users)[:, None]
        attributes, context = self.tokens.bag(sent.tokens), self.tokens.bag(sent.request_tokens)[:, None]
        encoded = [encoder(scene) for encoder in self.encoders]
        times = np.full(len(requests.users), np.inf) if times is None else times
        tables = self.items, self.users, self.tokens
        return Fields(
            requests,
            candidates,
            sent,
            own,
            attributes,
            user,
            context,
            encoded,
            times,
            tables,
            self.link,
            with_actions,
        )

    def forward(
        self,
        requests: Requests,
        candidates: Candidates,
        blind: np.ndarray | None = None,
        times: np.ndarray | None = None,
        with_actions: bool = True,
    ) -> Logits:
        """Only training gives `blind` and `times`, each [requests].

        The first is how many recent seconds TransAct may not see. RAT sees labels known before the second.
        """
        fields = self.fields(requests, candidates, blind, times, with_actions)
        hidden, logits = self._interact(fields)
        engaged, pick = logits.unbind(-1)
        sent = fields.sent
        biases = self.item_biases(sent.items) + self.token_biases.bag(sent.tokens)
        engaged = engaged + biases.squeeze(2) + self.token_biases.bag(sent.request_tokens)
        if not with_actions:
            return Logits(*self.link.fetch(engaged, pick, hidden[..., :0]))
        # Rare actions lean on the engagement logit, and start rare.
        basis = torch.cat(
            [hidden, 2 * fields.item, engaged[..., None].detach(), torch.full_like(hidden[..., :1], 2.0)], -1
        )
        heads = self.action_heads(sent.action_rows)
        return Logits(*self.link.fetch(engaged, pick, basis @ heads.T - 3.0))

    @property
    def batching_pays(self) -> bool:
        """Whether requests that are waiting should go through `together`."""
        return self.link.device.type != "cpu"

    def together(
        self, pairs: Sequence[tuple[Requests, Candidates]], with_actions: bool = True
    ) -> list[Logits]:
        """What `forward` gives for each pair, in one pass for all that have about as many candidates."""
        found = {}
        for group in of_like_size([candidates for _, candidates in pairs]):
            requests, candidates = zip(*(pairs[place] for place in group), strict=True)
            logits, start = self(joined(requests), joined(candidates), with_actions=with_actions), 0
            for place in group:
                count, each = pairs[place][1].items.shape
                found[place] = Logits(*(part[start : start + count, :each] for part in logits))
                start += count
        return [found[place] for place in range(len(pairs))]

    @torch.inference_mode()
    def attended(self, requests: Requests, candidates: Candidates) -> np.ndarray:
        """[requests, candidates, actions]: each place's share of the attention, or zeros if none got any.

        Heads and layers are averaged, and every encoder that looked at anything counts alike.
        """
        scene, actions = self._scene(requests, candidates, None)[0], requests.items.shape[1]
        total = np.zeros((*candidates.items.shape, max(actions, self.short)), np.float32)
        for encoder in self.encoders:
            gaze = Gaze.blank(*total.shape)
            encoder(replace(scene, gaze=gaze))
            total += normalised(gaze.totals)
        return normalised(total[..., :actions])

    def _interact(self, fields: Fields) -> Sequence[torch.Tensor]:
        if torch.is_grad_enabled():
            return self.interaction(fields)
        requests, candidates, _ = fields.item.shape
        mixed = in_runs(
            lambda run: torch.cat(self.interaction(fields.columns(run)), -1),
            candidates,
            _NUMBERS_EACH * requests,
            self.link.device,
        )
        return mixed.split_with_sizes([mixed.shape[-1] - 2, 2], -1)

    def _scene(
        self, requests: Requests, candidates: Candidates, blind: np.ndarray | None
    ) -> tuple[Scene, Sent]:
        """Do the host's share of the work, and send all that the device will read."""
        items, actions, buckets, present = requests.latest(self.short)
        unmasked = present if blind is None else present & (buckets >= time_buckets(blind)[:, None])
        encoders = [encoder for encoder in self.encoders if isinstance(encoder, Encoder)]
        of_candidates = candidates.items, candidates.tokens, candidates.numbers, candidates.request_numbers
        sent, latest, masks, prepared = self.link.send(
            Sent(*of_candidates, requests.users, requests.tokens, np.arange(self.action_heads.size)),
            Actions(items, actions, buckets),
            (present, unmasked),
            [encoder.prepare(self.items, requests, candidates) for encoder in encoders],
        )
        own = self.items(sent.items)
        masks = torch.as_tensor(masks[0]), torch.as_tensor(masks[1])
        by_encoder = dict(zip(encoders, prepared, strict=True))
        return Scene(
            requests, candidates, own, latest, *masks, self.items, self._manners, by_encoder, self.link
        ), sent

    def _manners(self, actions: Actions) -> list[tuple[Embedding, Array]]:
        return [(self.actions, actions.types), (self.ages, actions.buckets)][: 1 + self.timed]
