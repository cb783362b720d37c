import copy
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from structattack.engine.attacks import viba_rules as rules
from structattack.engine.attacks.options import AttackOptions
from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.training import fit
from structattack.engine.training.defences.asa import Asa
from structattack.engine.training.defences.cut import draw_boundaries
from structattack.engine.training.defences.flipout import Flipout
from structattack.engine.training.defences.objective import DEFENCES, Defended
from structattack.engine.training.defences.reattack import Reattack, Trial
from structattack.engine.training.options import DEFENCE_OPTIONS, TrainOptions
from structattack.engine.training.presets import Batching, make_recipe
from structattack.engine.training.supervised import Supervised
from structattack.engine.training.train import train
from structattack.engine.training.transformer import load_encoder
from structattack.engine.victims.locate import locate
from tests.support.sentences import make_rows, write_rows

TEXTS = {
    "Bank of Orvane said that a lake left Mira": "B-ORG I-ORG I-ORG O O O O O B-PER",
    "We said that the bank joined Tomas Lind": "O O O O O O B-PER I-PER",
    "We left": "O O",
}
SENTENCES = [Sentence(words.split(), tags.split()) for words, tags in TEXTS.items()]
BOUNDARIES = [(0, 0), (0, 2), (0, 8), (1, 6), (1, 7)]
ALL, WORDS = [0, 1, 2], 19


@pytest.fixture
def tagger(tiny):
    """In evaluation mode, so that only a defence draws random numbers."""
    torch.manual_seed(0)
    return load_encoder(locate(tiny("bert")), "ner", SENTENCES).eval()


def defended(tagger, *names, task="ner", **options):
    plain = Supervised(tagger, task, SENTENCES, SENTENCES, Batching(), tagger.save)
    return Defended(plain, TrainOptions(defence=list(names), **options), epochs=1)


def alone(tagger, words):
    return tagger(tagger.batch([Sentence(words)]))[0]


def gradients(module, loss):
    loss.backward()
    return {name: parameter.grad for name, parameter in module.named_parameters()}


def test_boundaries_are_drawn_with_their_probability(tagger):
    batch = tagger.batch(SENTENCES * 100)
    assert draw_boundaries(tagger.batch(SENTENCES), 1) == BOUNDARIES
    assert len(draw_boundaries(batch, 0.3)) == pytest.approx(150, abs=35)
    assert draw_boundaries(batch, 0) == []


def test_cut_input_masks_boundaries_and_keeps_their_labels(tagger):
    masked = copy.deepcopy(SENTENCES)
    for row, word in BOUNDARIES:
        masked[row].tokens[word] = "[MASK]"
    loss = defended(tagger, "cut-input", cut_probability=1).loss(ALL)
    torch.testing.assert_close(loss, tagger.loss(tagger.batch(masked)) / WORDS)
    assert SENTENCES[0].tokens[0] == "Bank"


def test_cut_hidden_leaves_a_boundary_only_the_bias(tagger):
    batch = tagger.batch(SENTENCES)
    logits = defended(tagger, "cut-hidden", cut_probability=1).step(batch).logits
    expected = tagger(batch)
    for place in BOUNDARIES:
        expected[place] = tagger.model.classifier.bias
    torch.testing.assert_close(logits, expected)


def test_freelb_equals_an_ascent_on_each_sentence_alone(tagger):
    twin, total = copy.deepcopy(tagger), 0
    for sentence in SENTENCES:
        batch, shift = twin.batch([sentence]), torch.zeros(())
        for _ in range(3):
            vectors = twin.model.get_input_embeddings()(batch.ids) + shift
            logits = twin.model(inputs_embeds=vectors).logits[0, batch.firsts[0]]
            loss = F.cross_entropy(logits, batch.tags[0], reduction="sum")
            (slope,) = torch.autograd.grad(loss, vectors, retain_graph=True)
            shift = shift + 0.2 * slope / slope.norm()
            shift, total = shift * min(1, 0.2 / shift.norm()), total + loss / (3 * WORDS)
    loss = defended(tagger, "freelb", freelb_steps=3, freelb_radius=0.2).loss(ALL)
    torch.testing.assert_close(loss, total)
    torch.testing.assert_close(gradients(tagger, loss), gradients(twin, total), atol=1e-4, rtol=1e-3)


def test_flipout_gives_each_sentence_its_own_weights_with_the_same_magnitudes(tagger):
    layer, inputs = torch.nn.Linear(40, 30), torch.eye(40).expand(2, 40, 40)
    perturbed = Flipout(tagger, TrainOptions(), 1).perturb(layer, (inputs,), layer(inputs))
    first, second = (perturbed - layer(inputs)).detach()
    assert first.std() == pytest.approx(0.1 * layer.weight.std().item(), rel=0.1)
    torch.testing.assert_close(first.abs(), second.abs())
    flips = (first * second).sign()
    assert torch.equal(flips, flips[:, :1] * flips[:1] * flips[0, 0])
    assert abs(flips.mean()) < 0.5


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_asa_hides_the_chosen_pairs_and_reverses_their_gradient(family, tiny):
    tagger = load_encoder(locate(tiny(family)), "ner", SENTENCES).eval()
    batch, step = tagger.batch(SENTENCES), defended(tagger).step
    size = batch.ids.shape[1]
    dropped = (torch.rand(3, 1, size, size) < 0.3).float().requires_grad_()
    asa = Asa(tagger, TrainOptions(), WORDS)
    for adversary in asa.own:
        adversary.forward = lambda states: dropped
    loss = asa(step, batch).loss

    pairs = batch.mask[:, None, None] * batch.mask[:, None, :, None] * (1 - torch.eye(size))
    kept = (1 - dropped * pairs) * batch.mask[:, None, None]
    hindered = tagger.model(input_ids=batch.ids, attention_mask=(kept + 1e-30).log()).logits
    hindered, clean = hindered.take_along_dim(batch.firsts[..., None], 1), step(batch)
    p, q = (torch.distributions.Categorical(logits=it[batch.tags >= 0]) for it in (clean.logits, hindered))
    kl = (torch.distributions.kl_divergence(p, q) + torch.distributions.kl_divergence(q, p)).sum() / WORDS
    penalty = 0.3 * (dropped * pairs).sum() / pairs.sum()
    torch.testing.assert_close(loss, clean.loss + kl + penalty)
    ours, expected = (torch.autograd.grad(it, dropped)[0][dropped == 0] for it in (loss, penalty - kl))
    torch.testing.assert_close(ours, expected)


def test_reattacks_gaps_are_those_of_vibas_criteria(tagger):
    trials = [Trial(it.tokens, list(rules.candidates(it.tokens, it.tags, AttackOptions()))) for it in SENTENCES[:2]]

    def centred(words):
        return (logits := alone(tagger, words)) - logits.mean(1, keepdim=True)

    def gap(words, candidate):
        j, plain = candidate.edit["position"], ["O"] * len(words)
        clean, edited, masked = map(centred, (words, candidate.tokens(words), candidate.masked(words, "[MASK]")))
        moves = [
            edited[i + (i >= j)] - clean[i]
            for i in range(len(words))
            if rules.changes_far_word(plain, [*plain[: i + (i >= j)], "B-X", *plain[i + (i >= j) :]], candidate.edit, 2)
        ]
        return torch.stack(moves).norm() + (edited[j] - masked[j]).norm()

    expected = [torch.stack([gap(words, candidate) for candidate in tried]) for words, tried in trials]
    reattack = Reattack(tagger, TrainOptions(defence=["reattack"], reattack_candidates=99), WORDS)
    torch.testing.assert_close(reattack.gaps(trials), torch.cat(expected), atol=1e-4, rtol=1e-4)
    worst = [[tried[gaps.argmax()]] for (_, tried), gaps in zip(trials, expected, strict=True)]
    assert [trial.candidates for trial in reattack.worst(trials)] == worst


def test_reattack_attacks_what_the_model_predicts_within_its_limit(tagger):
    reattack = Reattack(tagger, TrainOptions(), WORDS)
    person, words = tagger.vocabulary.labels.index("B-PER"), ["a"] * 126
    assert not reattack.draw(SENTENCES[0], [0] * 9).candidates
    assert not reattack.draw(Sentence(words), [person] + [0] * 125).candidates
    assert {it.entity for it in reattack.draw(Sentence(words[1:]), [person] + [0] * 125).candidates} == {(0, 1)}


def test_reattack_waits_for_its_share_of_the_steps(tagger):
    plain = defended(tagger).plain
    objective = Defended(plain, TrainOptions(defence=["reattack"]), epochs=4)
    assert [bool(objective.loss(ALL) > plain.loss(ALL)) for _ in range(4)] == [False, False, True, True]
    options = TrainOptions(defence=["reattack"], epochs=4)
    assert make_recipe("transformer", "ner", options, torch.device("cpu")).schedule.eval_every == 4


@pytest.mark.parametrize("name", DEFENCES)
def test_a_defence_changes_the_step_and_leaves_no_hook(name, tagger):
    before = alone(tagger, SENTENCES[0].tokens)
    assert defended(tagger, name).loss(ALL) != defended(tagger).loss(ALL)
    assert torch.equal(alone(tagger, SENTENCES[0].tokens), before)


@pytest.mark.parametrize(("family", "precision"), [("bert", "fp32"), ("distilbert", "bf16")])
def test_all_together_resume_exactly_and_give_an_ordinary_checkpoint(family, precision, tiny, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.step == 3:
            raise KeyboardInterrupt

    files = [write_rows(tmp_path / f"{seed}.jsonl", make_rows(24, seed)) for seed in (1, 2)]
    options = TrainOptions(encoder=tiny(family), epochs=1, batch_sentences=6, precision=precision, device="cpu")
    options = replace(options, defence=list(DEFENCE_OPTIONS))
    monkeypatch.setattr(fit, "SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train("transformer", *files, tmp_path / "resumed", options, interrupt)
    with pytest.raises(UserError, match="differs in defence;"):
        train("transformer", *files, tmp_path / "resumed", replace(options, cut_probability=0.1))
    train("transformer", *files, tmp_path / "resumed", replace(options, defence=options.defence[::-1]))
    train("transformer", *files, tmp_path / "whole", options)
    resumed, whole, first = (
        load_file(f"{it}/model.safetensors") for it in (tmp_path / "resumed", tmp_path / "whole", tiny(family))
    )
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
    assert whole.keys() == first.keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defence": ["cut"]}, "--defence must be one of cut-input, .*, not 'cut'"),
        ({"defence": "asa"}, "defence must be a list"),
        ({"cut_probability": 0.3}, "--cut-probability needs --defence cut-input or cut-hidden"),
        ({"defence": ["cut-input"], "cut_probability": 2}, "--cut-probability must be 1 at most"),
        ({"defence": ["freelb"], "freelb_steps": 0}, "--freelb-steps must be a number, 1 or more"),
        ({"defence": ["reattack"], "reattack_after": 1}, "--reattack-after must be below 1"),
        ({"defence": ["reattack"], "eval_every": 1}, "--eval-every needs --reattack-after 0"),
        ({"defence": ["asa"]}, "--defence does not apply to window"),
    ],
)
def test_a_wrong_call_is_refused(options, message, entities, tmp_path):
    with pytest.raises(UserError, match=message):
        train("window", *entities, tmp_path / "out", TrainOptions(**options))


def test_a_defence_that_cannot_work_is_refused(tagger, tiny):
    assert DEFENCES.keys() == DEFENCE_OPTIONS.keys()
    with pytest.raises(UserError, match="reattack needs entities"):
        defended(tagger, "reattack", task="pos")
    with pytest.raises(UserError, match="attention layers like BERT's"):
        defended(load_encoder(locate(tiny("deberta")), "ner", SENTENCES), "asa")
