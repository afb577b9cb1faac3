"""The fast layers against their formulas, written out with loops."""

from itertools import combinations

import pytest
import torch
from torch.nn.functional import leaky_relu

from fvtf.nn.attention import Attention, VisualPreference
from fvtf.nn.fields import FieldEmbedding, Fields
from fvtf.nn.fusion import Fusion
from fvtf.nn.interactions import CompressedInteractions, HigherOrders, InteractingLayer, pairwise_products

M, WIDTH = 4, 3


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(6, M, WIDTH, dtype=torch.float64, requires_grad=True)


def assert_same_values_and_gradients(fast, literal, inputs):
    torch.testing.assert_close(fast, literal)
    upstream = torch.randn_like(fast)
    for one, other in zip(*(torch.autograd.grad(y, inputs, upstream) for y in (fast, literal)), strict=True):
        assert one.abs().max() > 0
        torch.testing.assert_close(one, other)


def others(free, vectors, i):
    """Σ_(j≠i) a_ij ⊙ vectors_j, with a normalised over j."""
    js = [j for j in range(M) if j != i]
    length = sum(free[i, j] ** 2 for j in js).sqrt()
    return sum(free[i, j] / length * vectors[j] for j in js)


@pytest.mark.parametrize(("layers", "heads"), [(1, 1), (4, 2), (2, 3)])
def test_folded_fusion_is_the_papers(x, layers, heads):
    fusion = Fusion("bitwise", fields=M, width=WIDTH, dimension=5, layers=layers, heads=heads, outputs=7).double()
    e = [x[:, i] @ fusion.first.weight.T for i in range(M)]
    orders = list(e)
    for layer in fusion.layers:
        projected = [x[:, j] @ layer.project.weight.T for j in range(M)]
        g = [[e[i] * others(layer.attention[h], projected, i) for h in range(heads)] for i in range(M)]
        e = [leaky_relu(torch.cat(g[i], 1) @ layer.mix.weight.T) for i in range(M)]
        orders += e
    assert_same_values_and_gradients(fusion(x), fusion.out(torch.cat(orders, 1)), [x, *fusion.parameters()])


def test_visual_preference_masks_padding_and_is_zero_without_history(x):
    layer, pictures = VisualPreference(M * WIDTH, 5).double(), x.flatten(1)
    item, history = torch.tensor([0, 1, 1]), torch.tensor([[2, 3, 0], [4, 5, -1], [-1, -1, -1]])
    literal = []
    for target, clicks in zip(item, history, strict=True):
        past = pictures[clicks[clicks >= 0]]
        literal.append((layer.key(past) @ layer.query(pictures[target])).softmax(0) @ layer.value(past))
    fast = layer(pictures, item, history)
    assert not fast[2].any()
    assert_same_values_and_gradients(fast, torch.stack(literal), [x, *layer.parameters()])


def test_factorisation_machine(x):
    literal = sum((x[:, i] * x[:, j]).sum(1) for i, j in combinations(range(M), 2))
    assert_same_values_and_gradients(pairwise_products(x), literal, [x])


@pytest.mark.parametrize("maps", [(5,), (5, 2, 3)])
def test_compressed_interactions(x, maps):
    cin, below, sums = CompressedInteractions(M, maps).double(), x, []
    for layer in cin.layers:
        below = torch.einsum("hij,bid,bjd->bhd", layer.weight.unflatten(1, (-1, M)), below, x)
        sums.append(below.sum(2))
    assert_same_values_and_gradients(cin(x), torch.cat(sums, 1), [x, *cin.parameters()])


def test_attention_to_other_tokens(x):
    layer, asking = Attention(WIDTH, 5, heads=3).double(), x[:, :2].sin()
    projected = layer.query(asking), layer.key(x), layer.value(x)
    parts = (part.unflatten(2, (3, 5)).transpose(1, 2) for part in projected)
    literal = torch.nn.functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
    assert_same_values_and_gradients(layer(x[:, :2].sin(), x), literal, [x, *layer.parameters()])


def test_interacting_layer(x):
    layer = InteractingLayer(WIDTH, 5, heads=2).double()
    parts = (part(x).unflatten(2, (2, 5)).transpose(1, 2) for part in layer.attend.children())
    attended = torch.nn.functional.scaled_dot_product_attention(*parts, scale=1).transpose(1, 2).flatten(2)
    assert_same_values_and_gradients(layer(x), (attended + layer.residual(x)).relu(), [x, *layer.parameters()])


def test_higher_orders(x):
    layer, below, sums = HigherOrders(M, WIDTH, layers=3).double(), x.unbind(1), []
    for free in layer.attention:
        order = [x[:, i] * others(free, below, i) for i in range(M)]
        below = [leaky_relu(vector) for vector in order]
        sums.append(sum(order))
    assert_same_values_and_gradients(layer(x), torch.cat(sums, 1), [x, layer.attention])


@pytest.mark.parametrize("sparse", [False, True])
def test_a_field_is_the_weighted_sum_of_its_slots(sparse):
    embed = FieldEmbedding(5, 3, std=1)
    embed.sparse, table = sparse, embed.weight
    fields = Fields(torch.tensor([[4, 1, 2, 0]]), torch.tensor([[-2, 0.5, 0.5, 0]]))
    torch.testing.assert_close(embed(fields, (1, 3))[0], torch.stack([-2 * table[4], (table[1] + table[2]) / 2]))
    assert embed(Fields(fields.codes[:, :0], fields.weights[:, :0]), ()).shape == (1, 0, 3)
