"""The batched decoders and oracles against their slow, obvious twins."""

import random
from functools import cache
from itertools import product

import pytest
import torch

from structattack.engine.data.sentence import Sentence
from structattack.engine.models.bist import LEFT, RIGHT, SHIFT, ArcHybrid
from structattack.engine.models.stackptr import NOTHING, gold_steps
from tests.engine.models import toy


def moves_from(stack, front, n):
    """Each legal arc-hybrid move, as (the new stack, the new front, the arc made). The root is n + 1."""
    moves = {}
    if front <= n:
        moves[SHIFT] = (*stack, front), front + 1, None
    if stack and (front <= n or len(stack) == 1):
        moves[LEFT] = stack[:-1], front, (stack[-1], front)
    if len(stack) > 1:
        moves[RIGHT] = stack[:-1], front, (stack[-1], stack[-2])
    return moves


def search(heads):
    """A function from a configuration to the most gold arcs that each of its moves can still lead to."""
    gold = {(word, head or len(heads) + 1) for word, head in enumerate(heads, 1)}

    @cache
    def reachable(stack, front):
        moves = moves_from(stack, front, len(heads))
        return {
            move: (arc in gold) + max(reachable(*after).values(), default=0) for move, (*after, arc) in moves.items()
        }

    return reachable


def test_arc_hybrid_moves_and_costs_match_exhaustive_search():
    rng, projective = random.Random(0), 0
    for _ in range(120):
        n = rng.randint(1, 6)
        heads = toy.random_tree(n, rng)
        reachable = search(heads)
        exact = max(reachable((), 1).values()) == n  # the costs are exact for projective trees
        projective += exact
        state, stack, front, made = ArcHybrid(torch.tensor([n]), n + 2), (), 1, [0] * (n + 2)
        gold = state.number(torch.tensor([[*heads, -100, -100]]))
        while moves := moves_from(stack, front, n):
            assert state.legal()[0].tolist() == [move in moves for move in range(3)]
            assert state.slots()[0].tolist() == [*(*stack[::-1], 0, 0, 0)[:3], front]
            costs, outcomes = state.costs(gold)[0].tolist(), reachable(stack, front)
            # The rule of one root can make a further loss certain, so compare only while the gold root is free.
            root = heads.index(0) + 1
            if exact and (root >= front or stack[:1] == (root,)):
                best = max(outcomes.values())
                assert {m for m in moves if costs[m] == 0} == {m for m in moves if outcomes[m] == best}
            move = rng.choice(list(moves))
            stack, front, arc = moves[move]
            if arc:
                made[arc[0] - 1] = arc[1] % (n + 1)
            state.apply(torch.tensor([[move]]))
        state.apply(torch.tensor([[SHIFT]]))  # a finished sentence waits for its neighbours
        assert not state.legal().any()
        assert state.tree()[0].tolist() == made
    assert projective > 40


def test_gold_steps_go_inside_out():
    # 1 2 <- 3 -> 4 -> 5, and 3 -> 6
    steps = gold_steps([3, 3, 0, 3, 4, 3])
    assert [target for *_, target in steps] == [3, 2, 2, 1, 1, 4, 5, 5, 4, 6]
    assert steps[0] == (0, NOTHING, NOTHING, 3)
    assert steps[-1] == (3, 4, 0, 6)


def test_stackptr_decodes_as_it_is_trained():
    """Greedy decoding step by step, with an explicit stack and the LSTM that training runs."""
    model = toy.random_model("stackptr").double()
    for sentence in toy.sentences(8):
        states, n = model.encode(model.batch([sentence])), len(sentence.tokens)
        stack, latest, heads, contexts = [0], {}, {}, []
        while len(heads) < n:
            top = stack[-1]
            contexts.append([top, latest.get(top, NOTHING), heads.get(top, NOTHING)])
            inputs = model._read(model.bridge(states), torch.tensor([contexts]))
            outputs, anywhere = model.decoder(inputs)[0], torch.ones(1, 1, n + 1, dtype=torch.bool)
            keys = model.pointer.keys(states)
            scores = model._point(outputs[:, -1:], inputs[:, -1:], torch.tensor([[top]]), keys, anywhere)[0, 0]
            choices = [word for word in range(1, n + 1) if word not in heads] + [top] * (len(stack) > 2)
            target = max(choices, key=lambda word: scores[word].item())
            if target == top:
                stack.pop()
            else:
                heads[target], latest[top] = top, target
                stack.append(target)
        assert model.predict([sentence.tokens])[0].heads == [heads[word] for word in range(1, n + 1)]


@pytest.mark.parametrize("arch", toy.TAGGERS)
def test_a_taggers_loss_is_a_likelihood_and_its_prediction_the_likeliest(arch):
    model, words = toy.random_model(arch), ["the", "saw"]
    paths = [list(path) for path in product(model.vocabulary.tags, repeat=2)]
    losses = torch.stack([model.loss(model.batch([Sentence(words, pos=path)])) for path in paths])
    assert (-losses).exp().sum().item() == pytest.approx(1, abs=1e-4)
    assert model.predict([words])[0].pos == paths[losses.argmin()]
