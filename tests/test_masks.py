"""Attention under masks, and lists of cells, against what running the model shows."""

import pickle

import numpy as np
import pytest
from brute_force import assert_regions_are_real, extents, runner
from models import Net
from onnx import TensorProto

import rfgraph
from rfgraph.graph.layers import layers_of
from rfgraph.graph.steps import Masked, Take

LENGTH = 24
KEY = np.arange(LENGTH)
QUERY = KEY[:, None]
BAND = (KEY >= QUERY - 3) & (KEY <= QUERY + 1)
CAUSAL = KEY <= QUERY
MICROSOFT = "com.microsoft"

REGULAR = {
    "band": BAND,
    "blocks": KEY // 4 == QUERY // 4,
    "chunks": np.isin(QUERY // 4 - KEY // 4, (0, 1)),
    "ragged chunks": np.isin(QUERY // 5 - KEY // 5, (0, 1)),
    "shifted blocks": (KEY + 2) // 4 == (QUERY + 2) // 4,
    "dilated": np.isin(QUERY - KEY, (-3, 0, 3, 6)),
    "clamped": abs(KEY - QUERY.clip(2, LENGTH - 3)) <= 2,
}
IRREGULAR = {
    "random": (np.random.default_rng(0).random(BAND.shape) < 0.5) & (abs(KEY - QUERY) < 7) | (KEY == QUERY),
    "uneven blocks": np.digitize(KEY, [3, 11, 13]) == np.digitize(QUERY, [3, 11, 13]),
    "first key for all": BAND | (KEY == 0),
    "ring": np.isin((KEY - QUERY) % LENGTH, (0, 1, LENGTH - 1)),
    "a row with no key": BAND & (QUERY != 9),
}
ENDLESS = {
    "causal": CAUSAL,
    "causal by chunks": KEY // 4 <= QUERY // 4,
    "causal and dilated": CAUSAL & ((QUERY - KEY) % 3 == 0),
    "causal but for the first row": CAUSAL | (QUERY == 0) & (KEY == 1),
    "looking two ahead": KEY <= QUERY + 2,
}


def floats(values):
    return np.asarray(values, np.float32)


def start(opset=19, length=LENGTH):
    """A net, and queries, keys and values as [1, steps, 2] that read 1, 3 and 2 positions."""
    net = Net([1, 2, length], opset)
    reads = [(1, [0, 0]), (3, [2, 0]), (2, [1, 0])]
    maps = [net.conv("x", kernel, pad=pad, channels=(2, 2)) for kernel, pad in reads]
    return net, *(net.op("Transpose", each, perm=[0, 2, 1]) for each in maps)


def scores_of(net, q, k):
    return net.op("Mul", net.op("MatMul", q, net.op("Transpose", k, perm=[0, 2, 1])), 0.05)


def weighted(net, scores, v):
    return net.op("MatMul", net.op("Softmax", scores), v, name="y")


def by_where(net, q, k, v, mask):
    weighted(net, net.op("Where", mask, scores_of(net, q, k), -1e9), v)


def by_filling(net, q, k, v, mask):
    weights = net.op("Softmax", net.op("Where", ~mask, -np.inf, scores_of(net, q, k)))
    net.op("MatMul", net.op("Where", net.op("IsNaN", weights), 0.0, weights), v, name="y")


def by_adding(net, q, k, v, mask):
    biased = net.op("Add", scores_of(net, q, k), net.weight(1, LENGTH, LENGTH))
    weighted(net, net.op("Add", floats(~mask) * -100, biased), v)


def by_subtracting_then_scaling(net, q, k, v, mask):
    capped = net.op("Tanh", scores_of(net, q, k))
    weighted(net, net.op("Div", net.op("Sub", capped, floats(~mask) * 1e4), 2.0), v)


def by_einsum_with_keys_first(net, q, k, v, mask):
    scores = net.op("Mul", net.op("Einsum", q, k, equation="bqc,bkc->kbq"), 0.05)
    weights = net.op("Softmax", net.op("Where", mask.T[:, None], scores, -1e9), axis=0)
    net.op("Einsum", v, weights, equation="bkc,kbq->bcq", name="y")


def by_values_on_the_left(net, q, k, v, mask):
    weights = net.op("Softmax", net.op("Where", mask, scores_of(net, q, k), -1e9))
    net.op("MatMul", *(net.op("Transpose", each, perm=[0, 2, 1]) for each in (v, weights)), name="y")


def by_exponentials(net, q, k, v, mask):
    powers = net.op("Mul", net.op("Exp", scores_of(net, q, k)), floats(mask))
    net.op("Div", net.op("MatMul", powers, v), net.op("ReduceSum", powers, [-1]), name="y")


def by_a_softmax_written_out(net, q, k, v, mask):
    scores = net.op("Where", mask, scores_of(net, q, k), -1e9)
    powers = net.op("Exp", net.op("Sub", scores, net.op("ReduceMax", scores, [-1])))
    net.op("MatMul", net.op("Div", powers, net.op("ReduceSum", powers, [-1])), v, name="y")


def by_broadcasting(net, q, k, v, mask):
    apart = net.op("Sub", net.op("Unsqueeze", q, [2]), net.op("Unsqueeze", k, [1]))
    scores = net.op("Mul", net.op("ReduceSum", net.op("Mul", apart, apart), [3], keepdims=0), -0.01)
    weights = net.op("Unsqueeze", net.op("Softmax", net.op("Where", mask, scores, -1e9)), [3])
    net.op("ReduceSum", net.op("Mul", weights, net.op("Unsqueeze", v, [1])), [2], keepdims=0, name="y")


def by_the_operator(net, q, k, v, mask):
    net.opset = 23
    net.op("Attention", q, k, v, mask, q_num_heads=2, kv_num_heads=2, scale=0.05, name="y")


def by_a_fused_bias(net, q, k, v, mask):
    bias = floats(~mask)[None, None] * -1e4
    net.op("MultiHeadAttention", q, k, v, None, None, bias, num_heads=2, scale=0.05, domain=MICROSOFT, name="y")


def by_a_fused_mask(net, q, k, v, mask):
    allowed = mask[None].astype(np.int32)
    net.op("MultiHeadAttention", q, k, v, None, allowed, num_heads=1, scale=0.05, domain=MICROSOFT, name="y")


def by_a_projecting_operator(net, q, k, v, mask):
    operands = k, net.weight(2, 6), net.weight(6), mask[None].astype(np.int32)
    net.op("Attention", *operands, num_heads=1, scale=0.05, domain=MICROSOFT, name="y")


SPELLINGS = [value for name, value in list(globals().items()) if name.startswith("by_")]


def masked(spelling, mask):
    net, *operands = start()
    spelling(net, *operands, mask)
    return net.model()


def measured(model, axis=2, **others):
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    run = runner(model)
    return extents(lambda x: run(x, **others), floats(np.random.default_rng(1).standard_normal(shape)), axis)


def assert_field_is_real(model, **others):
    row = rfgraph.analyze(model).layers[-1]
    first, last = measured(model, **others)
    assert (row.name, row.rf, row.status, row.global_via) == ("y", ((last - first).max() + 1,), "exact", None)
    return row


def assert_reads_no_further_ahead_than_measured(model, **others):
    """Regions leave the endless past out, but end where the real ones do."""
    report, (first, last) = rfgraph.analyze(model), measured(model, **others)
    assert first[0, -1, 0] <= 2
    assert report["y"].global_via
    assert [report.region("y", (0, step, 0)).box[0][1] for step in range(LENGTH)] == last[0, :, 0].tolist()
    assert report.tiling().causal == [bool((last[0, :, 0] <= KEY).all())]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("mask", ["band", "chunks", "dilated"])
def test_every_spelling_of_a_mask_has_its_field(spelling, mask):
    model = masked(spelling, REGULAR[mask])
    assert assert_field_is_real(model).stride == (1,)
    assert_regions_are_real(rfgraph.analyze(model), model)


@pytest.mark.parametrize("mask", [*REGULAR, *IRREGULAR])
def test_regions_are_real_under_any_mask(mask):
    model = masked(by_where, (REGULAR | IRREGULAR)[mask])
    assert_regions_are_real(rfgraph.analyze(model), model)


@pytest.mark.parametrize("mask", REGULAR)
def test_a_mask_that_repeats_keeps_the_stride(mask):
    assert assert_field_is_real(masked(by_where, REGULAR[mask])).stride == (1,)


@pytest.mark.parametrize("spelling", [by_where, by_exponentials, by_the_operator])
@pytest.mark.parametrize("mask", ENDLESS)
def test_an_endless_mask_is_global_on_its_open_side_only(spelling, mask):
    assert_reads_no_further_ahead_than_measured(masked(spelling, ENDLESS[mask]))


def test_a_row_at_the_end_that_reads_far_counts_for_the_field():
    assert_field_is_real(masked(by_where, BAND | (QUERY == 5) & (KEY == 20)))


def test_a_last_row_that_reads_every_key_is_no_mere_border():
    wide = (abs(QUERY // 4 - KEY // 4) <= 2) & ((KEY - QUERY) % 2 == 0) | (KEY == QUERY - 1)
    model = masked(by_where, wide | (QUERY == LENGTH - 1))
    assert rfgraph.analyze(model)["y"].rf >= (LENGTH,)


@pytest.mark.parametrize("mask", ["band", "chunks", "shifted blocks"])
def test_attention_under_a_mask_that_repeats_runs_in_pieces(mask):
    model = masked(by_where, REGULAR[mask])
    assert rfgraph.analyze(model).tiling().seamless is True
    result = rfgraph.verify(model)
    assert not result.differences
    assert [verdict.holds for verdict in result.verdicts] == [True, True]


def test_a_mask_that_is_open_ahead_is_not_causal():
    assert rfgraph.analyze(masked(by_where, CAUSAL.T)).tiling().causal == [False]


def test_each_head_has_its_own_mask():
    net, q, k, v = start()
    q, k, v = (net.op("Transpose", net.op("Unsqueeze", each, [1]), perm=[0, 3, 2, 1]) for each in (q, k, v))
    scores = net.op("Mul", net.op("Einsum", q, k, equation="bhqc,bhkc->bhqk"), 0.05)
    weighted(net, net.op("Where", np.stack([BAND, BAND.T]), scores, -1e9), v)
    assert_field_is_real(net.model())
    assert_regions_are_real(rfgraph.analyze(net.model()), net.model())


def test_keys_at_half_the_rate():
    net, q, _, _ = start()
    k = net.op("Transpose", net.conv("x", 2, 2, channels=(2, 2)), perm=[0, 2, 1])
    by_where(net, q, k, k, np.isin(QUERY // 2 - KEY[: LENGTH // 2], (0, 1, 2)))
    assert assert_field_is_real(net.model()).stride == (1,)
    assert_regions_are_real(rfgraph.analyze(net.model()), net.model())


def test_a_neighbourhood_in_a_flattened_picture():
    net = Net([1, 2, 8, 9])
    x = net.op("Transpose", net.op("Reshape", "x", [1, 2, 72]), perm=[0, 2, 1])
    rows, columns = np.divmod(np.arange(72), 9)
    by_where(net, x, x, x, (abs(rows - rows[:, None]) <= 1) & (abs(columns - columns[:, None]) <= 2))
    report = rfgraph.analyze(net.model())
    assert (report["y"].rf, report["y"].global_via) == ((3, 5), None)
    assert_regions_are_real(report, net.model())


@pytest.mark.parametrize("length", [LENGTH, 700])
@pytest.mark.parametrize("made_by", ["Range", "Trilu"])
def test_a_mask_made_from_the_length(made_by, length):
    net, q, k, v = start(length="steps")
    steps = net.op("Gather", net.op("Shape", "x"), 2)
    if made_by == "Range":
        places = net.op("Range", 0, steps, 1)
        apart = net.op("Sub", net.op("Unsqueeze", places, [1]), places)
        mask = net.op("And", net.op("Less", apart, 4), net.op("GreaterOrEqual", apart, -1))
    else:
        ones = net.op("Expand", 1.0, net.op("Expand", steps, [2]))
        mask = net.op("Cast", net.op("Trilu", net.op("Trilu", ones, 1, upper=0), -3), to=TensorProto.BOOL)
    by_where(net, q, k, v, mask)
    row = rfgraph.analyze(net.model(), size=length)["y"]
    assert (row.rf, row.status, row.global_via) == (assert_field_is_real(masked(by_where, BAND)).rf, "exact", None)


def narrowed(how, mask):
    net, q, k, v = start()
    valid, scores = net.op("Less", KEY, net.input("valid", [1], TensorProto.INT64)), scores_of(net, q, k)
    ones = net.op("Cast", valid, to=TensorProto.FLOAT)
    fixed = floats(~mask) * -1e9
    if how == "and":
        scores = net.op("Where", net.op("And", mask, valid), scores, -1e9)
    elif how == "or":
        scores = net.op("Where", net.op("Or", net.op("Not", valid), ~mask), -1e9, scores)
    elif how == "sum":
        scores = net.op("Add", scores, net.op("Add", fixed, net.op("Mul", net.op("Sub", 1.0, ones), -1e9)))
    elif how == "product":
        scores = net.op("Add", scores, net.op("Mul", net.op("Sub", 1.0, net.op("Mul", ones, floats(mask))), -1e9))
    elif how == "choice":
        scores = net.op("Add", scores, net.op("Where", valid, fixed, -1e9))
    else:
        by_the_operator(net, q, k, v, net.op("And", mask, valid))
        return net.model()
    weighted(net, scores, v)
    return net.model()


@pytest.mark.parametrize("how", ["and", "or", "sum", "product", "choice", "operator"])
def test_an_input_can_only_narrow_a_fixed_mask(how):
    valid = np.array([LENGTH])
    first, last = measured(narrowed(how, BAND), valid=valid)
    row = rfgraph.analyze(narrowed(how, BAND))["y"]
    assert (row.rf, row.status, row.global_via) == (((last - first).max() + 1,), "exact", None)
    assert_reads_no_further_ahead_than_measured(narrowed(how, CAUSAL), valid=valid)


def test_an_input_that_can_widen_a_mask_is_no_narrowing():
    net, q, k, v = start()
    by_where(net, q, k, v, net.op("Or", BAND, net.input("everyone", [LENGTH], TensorProto.BOOL)))
    assert rfgraph.analyze(net.model())["y"].global_via


@pytest.mark.parametrize("spelling", [by_where, by_the_operator])
def test_a_mask_that_is_not_known_gives_a_bound(spelling):
    def status(make, length=LENGTH):
        net, *operands = start(length=length)
        spelling(net, *operands, make(net))
        row = rfgraph.analyze(net.model())["y"]
        assert row.global_via
        return row.status

    def absent(net):
        net.weights = "absent"
        return net.op("Greater", net.weight(LENGTH, LENGTH), 0.0)

    assert status(lambda net: net.input("mask", [LENGTH, LENGTH], TensorProto.BOOL)) == "bound"
    assert status(absent) == "bound"
    assert status(lambda net: np.tri(2049, dtype=bool), 2049) == "bound"
    assert status(lambda net: net.input("padding", [1, LENGTH], TensorProto.BOOL)) == "exact"  # it can make no band


def test_an_added_mask_in_a_missing_side_file_gives_a_bound():
    net, q, k, v = start()
    net.weights = "absent"
    weighted(net, net.op("Add", scores_of(net, q, k), net.weight(LENGTH, LENGTH)), v)
    assert rfgraph.analyze(net.model())["y"].status == "bound"


def test_a_causal_operator_with_a_band():
    net, q, k, v = start(opset=23)
    net.op("Attention", q, k, v, abs(KEY - QUERY) < 4, q_num_heads=1, kv_num_heads=1, is_causal=1, scale=0.05, name="y")
    assert_field_is_real(net.model())
    assert_regions_are_real(rfgraph.analyze(net.model()), net.model())


@pytest.mark.parametrize("mask", [BAND & CAUSAL, REGULAR["chunks"] & CAUSAL])
def test_relative_shift(mask):
    net, q, k, v = start()
    by_distance = net.op("Pad", net.op("MatMul", q, net.weight(2, LENGTH)), [0, 0, 1, 0, 0, 0])
    shifted = net.op("Slice", net.op("Reshape", by_distance, [1, LENGTH + 1, LENGTH]), [1], [LENGTH + 1], [1])
    weighted(net, net.op("Where", mask, net.op("Add", scores_of(net, q, k), net.op("Mul", shifted, 0.05)), -1e9), v)
    assert assert_field_is_real(net.model()).stride == (1,)
    assert_regions_are_real(rfgraph.analyze(net.model()), net.model())


def test_what_is_no_mask_leaves_attention_global():
    def after_the_softmax(net, scores):
        return net.op("Add", net.op("Softmax", net.op("Where", BAND, scores, -1e9)), 0.01)

    for weights in (
        after_the_softmax,
        lambda net, scores: net.op("Softmax", net.op("Mul", scores, floats(BAND))),
        lambda net, scores: net.op("Mul", net.op("Softmax", scores), floats(BAND)),
        lambda net, scores: net.op("Softmax", net.op("Tanh", net.op("Where", BAND, scores, -1e9))),
        lambda net, scores: net.op("Softmax", net.op("Mul", net.op("Add", scores, floats(~BAND) * -100), 0.01)),
    ):
        net, q, k, v = start()
        net.op("MatMul", weights(net, scores_of(net, q, k)), v, name="y")
        first, last = measured(net.model())
        assert (last - first).max() + 1 == LENGTH
        assert rfgraph.analyze(net.model())["y"].global_via


def test_weights_that_are_masked_and_then_renormalised():
    net, q, k, v = start()
    kept = net.op("Mul", net.op("Softmax", scores_of(net, q, k)), floats(BAND))
    net.op("MatMul", net.op("Div", kept, net.op("ReduceSum", kept, [-1])), v, name="y")
    twin, x = masked(by_where, BAND), floats(np.random.default_rng(0).standard_normal((1, 2, LENGTH)))
    # The keys outside the band cancel only up to rounding, so the field is measured on a twin with the same values.
    np.testing.assert_allclose(runner(net.model())(x), runner(twin)(x), atol=1e-5)
    row = rfgraph.analyze(net.model())["y"]
    assert (row.rf, row.global_via) == (assert_field_is_real(twin).rf, None)


def rolled(net, x, shift, size):
    for axis in (1, 2):
        pieces = [net.op("Slice", x, [begin], [end], [axis]) for begin, end in ((shift, size), (0, shift))]
        x = net.op("Concat", *pieces, axis=axis)
    return x


@pytest.mark.parametrize("added", [True, False])
@pytest.mark.parametrize("size", [8, 12])
def test_shifted_windows_do_not_mix_the_two_ends(size, added):
    net, count = Net([1, 2, size, size]), size // 4

    def windows(array):
        return array.reshape(count, 4, count, 4).transpose(0, 2, 1, 3).reshape(-1, 16)

    zones = np.digitize(np.arange(size), [size - 4, size - 1])
    labels = windows(3 * zones[:, None] + zones)
    mask = labels[:, None] == labels[:, :, None]
    x = rolled(net, net.op("Transpose", net.conv("x", 1, channels=(2, 2)), perm=[0, 2, 3, 1]), 1, size)
    x = net.op("Transpose", net.op("Reshape", x, [count, 4, count, 4, 2]), perm=[0, 2, 1, 3, 4])
    x = net.op("Reshape", x, [-1, 16, 2])
    scores = scores_of(net, x, x)
    scores = net.op("Add", scores, floats(~mask) * -100) if added else net.op("Where", ~mask, -np.inf, scores)
    x = net.op("Reshape", net.op("MatMul", net.op("Softmax", scores), x), [count, count, 4, 4, 2])
    x = net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 1, 3, 4]), [1, size, size, 2])
    net.op("Identity", rolled(net, x, size - 1, size), name="y")
    report = rfgraph.analyze(net.model())
    assert (report["y"].rf, report["y"].stride) == ((4, 4), (1, 1))
    assert {row.status for row in report.layers} == {"exact"}
    assert_regions_are_real(report, net.model())


def steps_of(model, kind):
    layer = layers_of(rfgraph.load(model))["y"]
    return [step for link in layer.links for step in link.steps if isinstance(step, kind)]


@pytest.mark.parametrize(
    ("mask", "margins", "wraps"),
    [("band", (0, 0), False), ("clamped", (2, 2), False), ("ring", (1, 1), True), ("random", None, False)],
)
def test_a_mask_says_where_it_departs_from_its_pattern(mask, margins, wraps):
    steps = pickle.loads(pickle.dumps(steps_of(masked(by_where, (REGULAR | IRREGULAR)[mask]), Masked)))
    assert {(step.margins, step.wraps) for step in steps} == {(margins, wraps)}


@pytest.mark.parametrize(("bias", "even"), [(np.sin(KEY - QUERY), True), (np.sin(KEY), False), (np.sin(QUERY), False)])
def test_the_sum_answers_for_a_bias_in_its_scores(bias, even):
    net, q, k, v = start()
    weighted(net, net.op("Where", BAND, net.op("Add", scores_of(net, q, k), floats(bias)), -1e9), v)
    arrays = [each.array() for each in layers_of(rfgraph.load(net.model()))["y"].constants if each.size > 1]
    assert all((array == array[..., :1, :]).all() for array in arrays) == even


LISTS = {
    "reflected": (np.pad(KEY, (3, 2), "reflect"), 1, (3, 2), False),
    "edge": (np.pad(KEY, (0, 4), "edge"), 1, (0, 4), False),
    "circular": (np.pad(KEY, 2, "wrap"), 1, (2, 2), True),
    "rolled": (np.roll(KEY, 5), 1, (5, 0), True),
    "doubled": (KEY.repeat(2), 0.5, (0, 0), False),
    "three for two": (np.arange(36) * 2 // 3, 2 / 3, (0, 0), False),
}


@pytest.mark.parametrize("name", LISTS)
def test_a_regular_list_of_cells_keeps_the_axis_in_order(name):
    cells, stride, margins, wraps = LISTS[name]
    net = Net([1, 1, LENGTH])
    net.conv(net.op("Gather", "x", cells, axis=2, name="y"), 4, name="z")
    report, (first, last) = rfgraph.analyze(net.model()), measured(net.model())
    assert report["z"].rf == ((last - first)[..., 6:-6].max() + 1,)
    assert report["z"].stride == pytest.approx((stride,))
    assert [(step.margins, step.wraps) for step in steps_of(net.model(), Take)] == [(margins, wraps)]
    assert_regions_are_real(report, net.model())


def test_frames_cut_by_a_list():
    net = Net([1, 1, 40])
    frames = net.op("Gather", "x", np.arange(7) + 3 * np.arange(12)[:, None], axis=2)
    net.op("MatMul", frames, net.weight(7, 2), name="y")
    row = assert_field_is_real(net.model())
    assert (row.stride, row.path_max) == ((3,), (7,))


def test_a_list_that_departs_inside_the_map_has_no_pattern():
    cells = KEY.copy()
    cells[1] = 9
    net = Net([1, 1, LENGTH])
    net.op("Add", net.op("Gather", net.conv("x", 1), cells, axis=2), "x", name="y")
    assert_field_is_real(net.model())
