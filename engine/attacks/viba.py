"""ViBA and ViBA-rep, from "Attack Named Entity Recognition by Entity Boundary Interference".

The search goes in waves. Each takes the next few candidates of every sentence that still wants examples, tags them,
and masks the entity only where Criterion 1 failed. Python runs for each example found, never for each candidate.
"""

from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from structattack.engine.attacks import viba_rules as rules
from structattack.engine.attacks.block import BREATH, MAX_WAVE_TOKENS, NOT_FINITE, Block
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.requests import VICTIM, Confirm, Search, Tag
from structattack.engine.attacks.results import Example, Result, new_example
from structattack.engine.attacks.viba_splices import edited, masked
from structattack.engine.attacks.viba_table import STATUSES, build_table
from structattack.engine.data.edits import Edit
from structattack.engine.victims.protocol import Plain, Reply, offsets, ranges

_WIDENING = 8  # a wave takes one more candidate for every so many tried: by then the next is seldom a hit
_MOST_IN_WAVE = 1 << 16


class Viba:
    needs = MappingProxyType({VICTIM: frozenset({"tags"})})

    def __init__(self, options: AttackOptions) -> None:
        self.options, self.raw_labels = options, options.rules == "released"

    def search(self, block: Block) -> Search[None]:
        return _Search(block, self.options).run()

    def fault(self, result: Result, example: Example, victim: Plain) -> str | None:
        words, clean, predicted, edit = result["tokens"], result["predicted"], example["predicted"], example["edits"][0]
        tag = rules.tagger(victim, self.options)
        if self.raw_labels:  # results hold only IOB2
            clean, predicted = tag(words) or [], tag(example["tokens"]) or []
        candidate = rules.Candidate((example["entity"][0], example["entity"][1]), edit)
        if len(example["edits"]) > 1 or candidate not in rules.candidates(words, clean, self.options):
            return "the edit is not one that the rules allow"
        if example["criterion"] == 1:
            met = rules.changes_far_word(clean, predicted, edit, self.options.safety_distance, self.raw_labels)
        else:
            tags = tag(candidate.masked(words, victim.mask_word))
            met = tags is not None and tags[edit["position"]] != predicted[edit["position"]]
        return None if met else f"Criterion {example['criterion']} is not met"


class _Masks(NamedTuple):
    """Passes with an entity masked."""

    row: np.ndarray  # of the wave
    turn: np.ndarray  # among the boundary's entities
    entity: np.ndarray


class _Search:
    def __init__(self, block: Block, options: AttackOptions) -> None:
        self.block, self.options = block, options
        self.table = table = build_table(block, options)
        self.sizes = block.pool.sizes
        self.exhaustive = options.per_sentence == "all"
        self.next = table.bounds[:-1].copy()  # each sentence's first untried candidate
        self.end = table.bounds[1:].copy()  # lowered when a sentence is done
        self.queries = 1 + table.masks  # for each candidate; lowered when it is a hit
        self.missing = np.full(len(block.sentences), options.wanted)
        self.broken = np.zeros((2, len(table.boundaries.entity_start)), bool)  # by criterion and entity
        self.seen: dict[int, set[int]] = {}  # hashes of each sentence's examples
        self.failed: list[int] = []
        self.unmasked: list[np.ndarray] = []  # candidates that met Criterion 1, so that no entity was masked

    def run(self) -> Search[None]:
        while len(wave := self._next_wave()):
            yield from self._try(wave)
        if self.exhaustive and self.unmasked:
            yield from self._mask_the_rest(np.sort(np.concatenate(self.unmasked)))
        self._close()

    def _next_wave(self) -> np.ndarray:
        active = np.flatnonzero(self.next < self.end)
        if not len(active):
            return active
        start = self.next[active]
        pieces = int(self.sizes[active].sum())
        width = np.maximum(self.missing[active], 1 + (start - self.table.bounds[active]) // _WIDENING)
        width = width.clip(self.block.appetite // pieces, None).clip(1, max(1, _MOST_IN_WAVE // len(active)))
        width = np.minimum(width, self.end[active] - start)
        wave = ranges(start, width)
        size = self._how_many_fit(wave)
        self.next[active] += (size - offsets(width)[:-1]).clip(0, width)
        return wave[:size]

    def _how_many_fit(self, candidates: np.ndarray) -> int:
        """Of the first candidates, in one wave with all their mask variants; at least one."""
        table = self.table
        sentence = table.boundaries.sentence[table.boundary[candidates]]
        tokens = self.sizes[sentence] * (1 + table.masks[candidates])
        return max(1, int(np.searchsorted(tokens.cumsum(), MAX_WAVE_TOKENS, "right")))

    def _masks(self, wave: np.ndarray, counts: np.ndarray) -> _Masks:
        found = self.table.boundaries
        row, turn = np.repeat(np.arange(len(wave)), counts), ranges(np.zeros_like(counts), counts)
        boundary = self.table.boundary[wave]
        first_owner = found.first_owner[boundary]
        return _Masks(row, turn, found.owners[first_owner[row] + turn])

    def _try(self, wave: np.ndarray) -> Search[None]:
        splices = edited(self.block, self.table, wave, self.options)
        reply: Reply = yield Tag(splices)
        broken, first = reply.broken, reply.hit.copy()
        masks = self._masks(wave, np.where(first | broken, 0, self.table.masks[wave]))
        deciding = np.full(len(wave), -1)  # each row's first mask that is a hit
        after = reply
        if len(masks.row):
            after = yield Tag(masked(self.block, self.table, wave, masks.row, masks.entity, reply, self.options))
            hits = np.flatnonzero(after.hit & (after.least > self.block.tie))
            deciding[masks.row[hits[::-1]]] = hits[::-1]
            broken[masks.row[after.broken]] = True
            yield Confirm(splices, reply, np.flatnonzero(deciding >= 0))
            sure = reply.least[masks.row[hits]] > self.block.tie
            entities = masks.entity[hits[sure]]
            self.broken[1, entities] = True
        success = (first | (deciding >= 0)) & (reply.least > self.block.tie)
        if self.exhaustive:
            self.queries[wave[first]] = 1
            self.unmasked.append(wave[first & success])
        yield from self._collect(wave, np.flatnonzero(success | broken), success, reply, masks, deciding, after)

    def _collect(
        self,
        wave: np.ndarray,
        rows: np.ndarray,
        success: np.ndarray,
        reply: Reply,
        masks: _Masks,
        deciding: np.ndarray,
        after: Reply,
    ) -> Search[None]:
        """Turn hits into examples in each sentence's order, and end its search at the last one wanted."""
        block, table, found, options = self.block, self.table, self.table.boundaries, self.options
        candidate, mask = wave[rows], deciding[rows]
        boundary = table.boundary[candidate]
        sentence = found.sentence[boundary]
        base = block.pool.bounds[sentence]
        entity, mask_at = found.owners[found.first_owner[boundary]], np.zeros_like(mask)
        second = np.flatnonzero(mask >= 0)
        entity[second], mask_at[second] = masks.entity[mask[second]], after.at[mask[second]]
        if not self.exhaustive:
            self.queries[candidate] = 1
            self.queries[candidate[second]] = 2 + masks.turn[mask[second]]
        places = (found.word[boundary], table.position[candidate], table.last[candidate])
        spans = (found.entity_start[entity], found.entity_end[entity])
        columns = np.stack([candidate, sentence, success[rows], mask, mask_at, reply.at[rows], *places, *spans])
        columns[6:] -= base

        grows, done = options.edit == "insert", -1
        for count, (c, s, real, mask, mask_at, at, word, j, last, start, end) in enumerate(columns.T.tolist(), 1):
            if s == done:
                continue
            result = block.results[s]
            if real:
                predicted = block.tags(reply, at, len(result["tokens"]) + grows)
                edit: Edit = {"op": options.edit, "position": j, "token": result["tokens"][word]}
                if last > j:
                    tags = block.named(after.tags, mask_at + (j > 0), last - j + 1) if mask >= 0 else None
                    unmasked = block.named(reply.tags, at, len(predicted))
                    edit["position"] = self._which_position(s, unmasked, edit, last, tags)
                example = new_example(result, [edit], predicted)
                example["entity"], example["criterion"] = [start, end], 1 if mask < 0 else 2
                if options.wanted == 1 or self._is_new(s, example):
                    block.examples.add(result, example)
            else:
                self.failed.append(s)
            if not real or len(result["examples"]) == options.wanted:
                done, self.end[s] = s, c + 1
            else:
                self.missing[s] = options.wanted - len(result["examples"])
            if count % BREATH == 0:
                yield None

    def _is_new(self, sentence: int, example: Example) -> bool:
        """Only a run of one word that reaches across an entity gives two candidates the same words."""
        seen = self.seen.setdefault(sentence, set())
        before = len(seen)
        seen.add(hash(tuple(example["tokens"])))
        return len(seen) > before

    def _which_position(
        self, sentence: int, predicted: list[str], edit: Edit, last: int, masked_tags: list[str] | None
    ) -> int:
        """Of several insertions that give the same words, one that meets the criterion."""
        j = edit["position"]
        if masked_tags is not None:
            return next(j + i for i, tag in enumerate(masked_tags) if tag != predicted[j + i])
        clean = self.block.named(self.block.clean, self.block.pool.bounds[sentence], len(predicted) - 1)
        places, rule = (j, last, *range(j + 1, last)), (self.options.safety_distance, self.block.raw)
        return next(i for i in places if rules.changes_far_word(clean, predicted, edit | {"position": i}, *rule))

    def _mask_the_rest(self, hits: np.ndarray) -> Search[None]:
        """EASR2 needs Criterion 2 for the hits of Criterion 1 too, but only where nothing has met it for the entity."""
        found = self.table.boundaries
        owners = np.diff(found.first_owner)[self.table.boundary[hits]]
        self.broken[0, self._masks(hits, owners).entity] = True
        masks = self._masks(hits, self.table.masks[hits])
        open_masks = np.flatnonzero(~self.broken[1, masks.entity])
        np.add.at(self.queries, hits[masks.row[open_masks]], 1)
        while len(open_masks):
            # Their tags are in the examples by now; asking again is rare and saves keeping every wave's reply.
            ahead = masks.row[open_masks[:_MOST_IN_WAVE]]
            wave, open_masks = np.split(open_masks, [self._how_many_fit(hits[ahead])])
            rows, row = np.unique(masks.row[wave], return_inverse=True)
            splices, entity = edited(self.block, self.table, hits[rows], self.options), masks.entity[wave]
            reply: Reply = yield Tag(splices)
            after: Reply = yield Tag(masked(self.block, self.table, hits[rows], row, entity, reply, self.options))
            self.broken[1, entity[after.hit & (after.least > self.block.tie)]] = True

    def _close(self) -> None:
        block, table = self.block, self.table
        spent = offsets(self.queries)
        queries = (1 + spent[self.end] - spent[table.bounds[:-1]]).tolist()
        owner = table.boundaries.entity_sentence
        broken = np.stack([np.bincount(owner[flags], minlength=len(queries)) for flags in self.broken], 1)
        statuses = table.status.tolist()
        for sentence in np.flatnonzero(table.status).tolist():
            result, status = block.results[sentence], STATUSES[statuses[sentence]]
            result["queries"] = queries[sentence]
            if status == "too_long":
                block.too_long(sentence, f"every edit takes it past the victim's {block.pool.limit:,} tokens")
            else:
                result["status"] = "success" if result["examples"] else status
            if self.exhaustive:
                result["entities_broken"] = broken[sentence].tolist()
                if block.raw:
                    result["entities"] = len(rules.entities(result["predicted"], self.options))
        for sentence in self.failed:
            block.give_up(sentence, f"{NOT_FINITE} for an edit of it")
