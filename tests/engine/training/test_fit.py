import json
import math

import pytest
import torch
from safetensors.torch import load_file, save_file

from structattack.engine.errors import UserError
from structattack.engine.training import fit as fitting
from structattack.engine.training.fit import Schedule, fit, seeded
from structattack.engine.training.folder import RECORD, STATE, open_folder

SCHEDULE = Schedule(epochs=4, learning_rate=0.1)


class Killed(BaseException):
    pass


class Regression:
    """Uses both sources of randomness. Its dev score peaks at the second epoch."""

    def __init__(self):
        with seeded(0, torch.device("cpu")):
            self.module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(3, 1))
        self.module.register_buffer("seen", torch.zeros(()))

    def batches(self, random):
        return random.normal(size=(3, 5, 3)).tolist()

    def loss(self, batch):
        self.module.seen += 1
        return (self.module(torch.tensor(batch)) - 1).square().mean()

    def evaluate(self):
        return {"score": -abs(self.module.seen.item() - 6), "other": self.module.seen.item()}

    def save(self, folder):
        save_file(self.module.state_dict(), folder / "weights")


def run(path, report=None, identity=None, overwrite=False):
    objective = Regression()
    with open_folder(path, identity or {"seed": 0}, overwrite) as folder:
        return objective, fit(objective, SCHEDULE, folder, report)


def kill_at(step):
    def report(progress):
        if progress.step == step:
            raise Killed

    return report


def assert_same(first, second):
    torch.testing.assert_close(first[0].module.state_dict(), second[0].module.state_dict(), rtol=0, atol=0)
    assert first[1].history == second[1].history


def test_keeps_the_best_and_reports_every_step(tmp_path):
    seen, random_state = [], torch.get_rng_state()
    _, result = run(tmp_path, lambda progress: seen.append((progress.epoch, progress.step, progress.steps)))
    assert seen == [(step // 3 + 1, step + 1, 12) for step in range(12)]
    assert result.best.epoch == 2
    assert load_file(tmp_path / "weights")["seen"] == 6
    assert result.history[-1].loss < result.history[0].loss
    assert {file.name for file in tmp_path.iterdir()} - {".lock"} == {"weights", RECORD}
    assert (tmp_path / "weights").stat().st_mode == (tmp_path / RECORD).stat().st_mode
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(("save_seconds", "resumed_at"), [(0, 9), (60, 7)])
def test_a_killed_training_ends_on_the_same_weights(save_seconds, resumed_at, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "SAVE_SECONDS", save_seconds)
    for step in (1, 3, 8):
        with pytest.raises(Killed):
            run(tmp_path / "killed", kill_at(step))
    steps = []
    assert_same(run(tmp_path / "killed", lambda progress: steps.append(progress.step)), run(tmp_path / "whole"))
    assert steps[0] == resumed_at


def test_a_kill_at_any_write_loses_nothing(tmp_path, monkeypatch):
    writes, limit = 0, None

    def replace(source, target):
        nonlocal writes
        writes += 1
        if writes == limit:
            raise Killed
        source.replace(target)

    for module in ("training.folder", "data.durable"):
        monkeypatch.setattr(f"structattack.engine.{module}.move_durably", replace)
    whole = run(tmp_path / "whole")
    for limit in range(1, writes + 1):
        writes, path = 0, tmp_path / str(limit)
        with pytest.raises(Killed):
            run(path)
        assert_same(run(path), whole)
        assert (path / "weights").read_bytes() == (tmp_path / "whole" / "weights").read_bytes()


def test_a_finished_training_is_not_run_again(tmp_path):
    _, first = run(tmp_path)
    objective, second = run(tmp_path)
    assert second == first
    assert objective.module.seen == 0
    (tmp_path / "weights").unlink()
    with pytest.raises(UserError, match="has lost weights"):
        run(tmp_path)


def test_another_training_is_replaced_only_when_asked(tmp_path):
    with pytest.raises(Killed):
        run(tmp_path, kill_at(4))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"differs in seed.*--overwrite"):
        run(tmp_path, identity={"seed": 1})
    run(tmp_path, identity={"seed": 1}, overwrite=True)
    assert {file.name for file in tmp_path.iterdir()} - {".lock"} == {"notes.txt", "weights", RECORD}
    assert json.loads((tmp_path / RECORD).read_text())["identity"] == {"seed": 1}


def test_a_model_stays_until_the_one_that_overwrites_it_is_finished(tmp_path):
    _, first = run(tmp_path)
    (tmp_path / "weights").write_bytes(b"the first model")
    with pytest.raises(Killed):
        run(tmp_path, kill_at(8), identity={"seed": 1}, overwrite=True)
    assert (tmp_path / "weights").read_bytes() == b"the first model"
    assert run(tmp_path)[1] == first
    steps = []
    run(tmp_path, lambda progress: steps.append(progress.step), identity={"seed": 1})
    assert steps[0] == 7
    assert load_file(tmp_path / "weights")["seen"] == 6


def test_a_training_never_replaces_a_file_that_it_did_not_write(tmp_path):
    with pytest.raises(Killed):
        run(tmp_path, kill_at(1))
    (tmp_path / "weights").write_text("mine")
    for overwrite in (False, True):
        with pytest.raises(UserError, match="weights was not written by a training"):
            run(tmp_path, overwrite=overwrite)
    assert (tmp_path / "weights").read_text() == "mine"


def test_a_folder_of_other_files_is_never_used(tmp_path):
    (tmp_path / "weights").write_text("mine")
    with pytest.raises(UserError, match="not a training's"):
        run(tmp_path, overwrite=True)
    with pytest.raises(UserError, match="cannot keep a training there"):
        run(tmp_path / "weights")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_two_trainings_cannot_share_a_folder(tmp_path):
    with open_folder(tmp_path, {"seed": 0}), pytest.raises(UserError, match="another training is running"):
        run(tmp_path)


def test_a_damaged_state_is_named(tmp_path):
    with pytest.raises(Killed):
        run(tmp_path, kill_at(4))
    (tmp_path / STATE).write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"resume.safetensors: cannot resume"):
        run(tmp_path)


def test_divergence_stops_before_it_reaches_the_weights(tmp_path):
    objective = Regression()
    objective.loss = lambda batch: objective.module(torch.tensor(batch)).sum() * math.nan
    with open_folder(tmp_path, {}) as folder, pytest.raises(UserError, match="diverged at step 1"):
        fit(objective, SCHEDULE, folder)
    assert objective.module[1].weight.isfinite().all()
