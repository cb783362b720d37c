import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from structattack.engine.models.batch import length_buckets
from structattack.engine.models.layers import BiLSTM, Dropout


def test_bilstm_and_its_gradient_match_the_packed_one():
    torch.manual_seed(0)
    ours, stock = BiLSTM(5, 4, layers=1, dropout=0), torch.nn.LSTM(5, 4, bidirectional=True)
    backward = {f"{name}_reverse": weight for name, weight in ours.leftward[0].state_dict().items()}
    stock.load_state_dict(ours.rightward[0].state_dict() | backward)
    inputs, lengths = torch.randn(3, 6, 5, requires_grad=True), torch.tensor([2, 6, 1])
    packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
    expected = pad_packed_sequence(stock(packed)[0], batch_first=True)[0]
    found = ours(inputs, lengths) * (torch.arange(6) < lengths[:, None])[..., None]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(side.square().sum(), inputs) for side in (found, expected)))


def test_dropout_drops_its_share_in_every_column_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(50_001, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.3] * 4, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_buckets_keep_their_limits():
    lengths = [3, 0, 50, 2, 3, 2, 4]
    assert length_buckets(lengths, 9) == [[3, 5, 0], [4, 6], [2]]
    assert length_buckets(lengths, None, 4) == [[3, 5, 0, 4], [6, 2]]
    assert length_buckets(lengths, 9, order=range(6, -1, -1)) == [[5, 3, 4], [0, 6], [2]]
