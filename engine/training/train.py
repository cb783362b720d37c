"""Train a parser, a tagger or a transformer from files."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from structattack.engine.data.files import user_path
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.output import require_not_input
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.source import sha256
from structattack.engine.errors import UserError
from structattack.engine.models.base import Model
from structattack.engine.models.checkpoint import ARCHITECTURES, DESCRIPTION, WEIGHTS, load_model, save_model
from structattack.engine.models.config import ModelConfig, Task
from structattack.engine.models.vocabulary import Vocabulary, normal_form
from structattack.engine.training.corpus import Corpus, read_corpus
from structattack.engine.training.defences.objective import Defended
from structattack.engine.training.fit import Objective, Progress, fit, seeded
from structattack.engine.training.folder import open_folder
from structattack.engine.training.mixing import read_mixture
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.presets import PARSERS, check_options, make_recipe
from structattack.engine.training.supervised import Supervised
from structattack.engine.training.transformer import TransformerTagger, load_encoder
from structattack.engine.training.vectors import install_vectors, read_vectors
from structattack.engine.victims.devices import choose_device
from structattack.engine.victims.locate import Location, files_of, locate

_OPTIONS, _READING = TrainOptions(), ReadOptions()


def train(
    arch: str,
    train: str | Path,
    dev: str | Path,
    out: str | Path,
    options: TrainOptions = _OPTIONS,
    progress: Callable[[Progress], None] | None = None,
    reading: ReadOptions = _READING,
    say: Callable[[str], None] | None = None,
) -> Progress:
    """Leave in `out` the model that scores best on `dev`. The same call again resumes, or returns the result."""
    check_options(arch, options)
    device = choose_device(options.device)
    training, held_out = read_corpus(train, reading), read_corpus(dev, reading)
    out, init = user_path(out), options.init and user_path(options.init)
    encoder = _locate_encoder(options.encoder) if options.encoder else None
    # A resumed training starts from these again, so they must outlast it unchanged.
    require_not_input([out], files_of(encoder) if encoder else [init] if init else [], "Pass another --out.")
    first = _first_model(arch, init, options.task) if init else None
    task = first.config.task if first else _task(arch, training, options)
    training.require(task)
    held_out.require(task)
    recipe = make_recipe(arch, task, options, device)
    mixture = read_mixture(task, training, held_out, options, reading)
    sentences = training.sentences + mixture.sentences

    model: Model | TransformerTagger
    save: Callable[[Path], None]
    with seeded(options.seed, device):
        if encoder:
            model = load_encoder(encoder, task, sentences)
            save, lengths = model.save, model.lengths([sentence.tokens for sentence in sentences])
        else:
            model = first or _new_model(recipe.config, sentences, options)
            save, lengths = partial(save_model, model), None
        for sentence in sentences + (held_out.sentences if encoder else []):
            model.check(sentence)
        plain = Supervised(model, task, sentences, held_out.sentences, recipe.batching, save, lengths)
        objective: Objective = Defended(plain, options, recipe.schedule.epochs) if options.defence else plain
    objective.module.to(device)

    identity = asdict(recipe.config) | asdict(recipe.schedule) | asdict(recipe.batching) | asdict(reading)
    del identity["bf16"]  # like the device, it may change when a training moves to another machine
    identity |= {"train": training.fingerprint, "dev": held_out.fingerprint, "precision": options.precision}
    identity |= {
        "encoder": encoder and encoder.fingerprint,
        "vectors": options.vectors and sha256(user_path(options.vectors)),
    }
    identity["max_vectors"] = options.vectors and options.max_vectors
    identity |= {"mix": mixture.fingerprint, "defence": options.defences or None}
    identity["init"] = init and [sha256(init / name) for name in (DESCRIPTION, WEIGHTS)]
    with open_folder(out, identity, options.overwrite) as folder:
        if options.mix:
            folder.update(mixed=asdict(mixture.counts))
            if say:
                say(f"Mixed in {mixture.counts}.")
        return fit(objective, recipe.schedule, folder, progress)


def _task(arch: str, training: Corpus, options: TrainOptions) -> Task:
    if arch in PARSERS:
        return "parse"
    first = training.sentences[0]
    return options.task or ("pos" if first.tags is None and first.pos is not None else "ner")


def _first_model(arch: str, init: Path, task: Task | None) -> Model:
    model = load_model(init)
    if model.config.arch != arch or task not in (None, model.config.task):
        raise UserError(f"--init {init} holds a {model.config.arch} model for the task {model.config.task}")
    return model


def _locate_encoder(name: str) -> Location:
    location = locate(name)
    if location.kind not in ("hub", "folder"):
        raise UserError(f"--encoder {name} is not a transformers model; give a Hub name or a folder")
    return location


def _new_model(config: ModelConfig, sentences: Sequence[Sentence], options: TrainOptions) -> Model:
    vectors = None
    if options.vectors:
        forms = {normal_form(word) for sentence in sentences for word in sentence.tokens}
        vectors = read_vectors(user_path(options.vectors), forms, options.max_vectors)
        config = replace(config, word_dim=len(next(iter(vectors.values()))))
    model = ARCHITECTURES[config.arch](config, Vocabulary.build(sentences, config.task, vectors))
    if vectors:
        install_vectors(model, vectors)
    return model
