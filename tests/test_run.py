"""`Tiling.run`, held against the model run in one go."""

import pickle
import tracemalloc

import numpy as np
import pytest
import random_pieces
from models import Net

import rfgraph
from rfgraph import RFGraphError


class Model:
    """Runs a net on one array or a dict of them, and notes the shape of each first input."""

    def __init__(self, net, *outputs):
        self.proto, self.shapes = net.model(*outputs), []
        self._run = random_pieces.function_of(self.proto)

    def __call__(self, x):
        feed = x if isinstance(x, dict) else {"x": x}
        self.shapes.append(feed["x"].shape)
        results = self._run(feed)
        return results if len(results) > 1 else results[0]

    def plan(self, shapes=None, **options):
        return rfgraph.analyze(self.proto, shapes).tiling(**options)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def assert_same(joined, whole):
    assert (joined.shape, joined.dtype) == (whole.shape, whole.dtype)
    np.testing.assert_allclose(joined, whole, atol=1e-4)


def unet(*lengths):
    net = Net((1, 1, *lengths))
    skip = net.conv("x", 3, pad=1)
    low = net.conv(net.op("Relu", net.conv(skip, 4, 2, 1)), 3, pad=1)
    net.conv(net.op("Add", skip, net.deconv(low, 2, 2)), 3, pad=1, channels=(1, 2))
    return Model(net)


def chain(shape, *layers, **attributes):
    """Of convolutions, each given as (kernel, stride, pad)."""
    net = Net(shape)
    x = net.x
    for layer in layers:
        x = net.conv(x, *layer, **attributes)
    return Model(net)


def normalised(*lengths):
    net = Net((1, 1, *lengths))
    net.conv(net.op("InstanceNormalization", net.conv("x", 3, pad=1), [1.0], [0.0]), 3, pad=1)
    return Model(net)


def two_rates():
    """Frames with a pitch at twice their rate and a gain for all, to a waveform and to frames."""
    net = Net((1, 1, "t"))
    pitch, gain = net.input("pitch", (1, 1, "u")), net.input("gain", (1, 1, 1))
    frames = net.op("Add", net.conv("x", 3, pad=1), net.conv(pitch, 4, 2, 1))
    wave = net.op("Mul", net.deconv(frames, 8, 4, 2), gain, name="wave")
    return Model(net, wave, net.conv(frames, 5, pad=2, name="frames"))


def two_rates_feed(length):
    return {"x": noise(1, 1, length), "pitch": noise(1, 1, 2 * length), "gain": np.full((1, 1, 1), 3, np.float32)}


def shapes_of(feed):
    return {name: array.shape for name, array in feed.items()}


@pytest.mark.parametrize("size", [(90,), (46, 62), (30, 22, 38)])
@pytest.mark.parametrize("core", [None, 6, 15])
def test_pieces_of_a_unet_join_to_the_whole(size, core):
    model, x = unet(*"dhw"[: len(size)]), noise(1, 1, *size)
    joined = model.plan(x.shape).run(model, x, core)
    assert len(model.shapes) > 1 or core is None
    assert_same(joined, model(x))


def test_several_inputs_and_outputs_each_go_at_their_own_rate():
    model, feed = two_rates(), two_rates_feed(53)
    plan, (wave, frames) = model.plan(shapes_of(two_rates_feed(40))), model(feed)
    for joined, whole in zip(plan.run(model, feed, 8), (wave, frames), strict=True):
        assert_same(joined, whole)
    assert_same(plan.run(lambda piece: model(piece)[0], feed, 8), wave)
    assert_same(plan.run(lambda piece: {"frames": model(piece)[1]}, feed, 8)["frames"], frames)
    with pytest.raises(RFGraphError, match=r"'wave' should have .* units"):
        plan.run(lambda piece: model(piece)[1], feed, 8)
    with pytest.raises(RFGraphError, match="no array is given for input 'pitch'"):
        plan.run(model, feed["x"])
    with pytest.raises(RFGraphError, match=r"'pitch' has 90 positions.* should have 106"):
        plan.run(model, feed | {"pitch": noise(1, 1, 90)})


def test_an_unpadded_encoder_gets_no_piece_that_is_too_short():
    model = chain((1, 1, "t"), (10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2)  # the windows of wav2vec 2.0
    x = noise(1, 1, 32350)
    joined = model.plan(x.shape).run(model, x, 16000)
    assert min(model.shapes) >= (1, 1, 400)
    assert_same(joined, model(x))


def test_a_first_piece_holds_the_cells_that_a_reflected_border_copies():
    net = Net((1, 1, "t"))
    net.conv(net.op("Pad", "x", [0, 0, 6, 0, 0, 0], mode="reflect"), 7)
    model, x = Model(net), noise(1, 1, 41)
    assert_same(model.plan(x.shape).run(model, x, 1), model(x))


@pytest.mark.parametrize("length", range(61, 69))
def test_same_padding_is_planned_again_for_the_remainder_of_the_array(length):
    model, x = chain((1, 1, "t"), (5, 2), (3, 2), (4, 2), auto_pad="SAME_UPPER"), noise(1, 1, length)
    assert_same(model.plan((1, 1, 128)).run(model, x, 8), model(x))


def test_the_batch_need_not_be_the_one_analysed():
    model, x = chain(("n", 1, "t"), (3, 1, 1)), noise(3, 1, 50)
    assert_same(model.plan().run(model, x, 8), model(x))


@pytest.mark.parametrize(("size", "padded"), [((32, 32), (32, 32)), ((70, 91), (70, 92)), ((9, 50), (32, 50))])
@pytest.mark.parametrize("core", [None, 4, 1000])
def test_a_fixed_size_file_gets_pieces_of_its_size_and_zeros_after_the_picture(size, padded, core):
    model, x = unet(32, 32), noise(1, 1, *size)
    joined = model.plan().run(model, x, core)
    assert set(model.shapes) == {(1, 1, 32, 32)}
    whole = unet("h", "w")(np.pad(x, [(0, 0), (0, 0), *((0, b - a) for a, b in zip(size, padded))]))
    assert_same(joined, whole[..., : size[0], : size[1]])


def test_a_size_that_the_model_does_not_take_is_padded_to_the_next():
    model, x = unet("t"), noise(1, 1, 51)
    whole = model(np.pad(x, [(0, 0), (0, 0), (0, 1)]))
    assert_same(model.plan((1, 1, 64)).run(model, x, 8), whole[..., :51])


def test_a_file_that_is_all_overlap_runs_only_on_what_it_holds():
    model = chain((1, 1, 16), (21, 1, 10))
    assert_same(model.plan().run(model, noise(1, 1, 16)), model(noise(1, 1, 16)))
    with pytest.raises(RFGraphError, match="leaves no core"):
        model.plan().run(model, noise(1, 1, 40))


def test_an_input_too_short_for_any_output_is_refused():
    fixed, free = chain((1, 1, 32), (9,)), chain((1, 1, "t"), (9,))
    with pytest.raises(RFGraphError, match="too few"):
        fixed.plan().run(fixed, noise(1, 1, 8))
    with pytest.raises(RFGraphError, match="too small"):
        free.plan().run(free, noise(1, 1, 8))


def test_the_tile_of_the_plan_is_the_size_of_the_pieces():
    model, x = unet("t"), noise(1, 1, 300)
    model.plan(x.shape, tile=64).run(model, x)
    assert max(model.shapes) == (1, 1, 64)


def test_a_model_that_is_not_seamless_needs_an_overlap():
    model, x = normalised("t"), noise(1, 1, 100)
    plan = model.plan(x.shape)
    with pytest.raises(RFGraphError, match=r"is not seamless.*`overlap=`"):
        plan.run(model, x)
    joined = plan.run(model, x, 20, overlap=(5, 3))
    assert sorted(shape[2] for shape in model.shapes) == [23, 25, 28, 28, 28]
    assert_same(joined[..., 40:60], model(x[..., 35:63])[..., 5:25])
    assert joined.shape == x.shape


def test_an_overlap_is_added_to_what_an_unpadded_model_loses():
    model, x = chain((1, 1, "t"), (5, 2), (3, 2)), noise(1, 1, 103)
    assert_same(model.plan(x.shape).run(model, x, 12, overlap=0), model(x))


def test_a_classifier_cannot_be_joined():
    net = Net((1, 1, "t"))
    net.op("GlobalAveragePool", net.conv("x", 3))
    model = Model(net)
    with pytest.raises(RFGraphError, match="no dimension that follows it"):
        model.plan().run(model, noise(1, 1, 100), 10, overlap=4)


def test_a_function_may_write_to_its_piece():
    def doubled(piece):
        piece *= 2
        return model(piece)

    model, x = unet("t"), noise(1, 1, 60)
    assert_same(model.plan(x.shape).run(doubled, x, 8), model(2 * noise(1, 1, 60)))


def test_memory_maps_are_read_and_written_a_piece_at_a_time(tmp_path):
    model, x = unet("h", "w"), noise(1, 1, 1024, 1024)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", np.float32, (1, 2, 1024, 1024))
    plan = model.plan(x.shape)
    plan.run(model, mapped[..., :8, :8])  # so that imports are not counted
    tracemalloc.start()
    result = plan.run(model, mapped, 128, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result is out and peak < x.nbytes / 4
    assert_same(out, model(x))


def test_zarr_arrays(tmp_path):
    zarr = pytest.importorskip("zarr")
    model, x = unet("h", "w"), noise(1, 1, 50, 60)
    stored = zarr.create_array(tmp_path / "x", shape=x.shape, dtype=x.dtype, chunks=(1, 1, 16, 25))
    out = zarr.create_array(tmp_path / "y", shape=(1, 2, 50, 60), dtype=x.dtype, chunks=(1, 1, 30, 30))
    stored[:] = x
    model.plan().run(model, stored, 20, out=out)
    assert_same(out[:], model(x))
    same = chain((1, 1, "h", "w"), (3, 1, 1))
    with pytest.raises(RFGraphError, match="must not be input 'x'"):
        same.plan().run(same, stored, out=zarr.open_array(tmp_path / "x"))


def test_tensors_stay_tensors_and_keep_no_gradient():
    torch = pytest.importorskip("torch")
    layer, x = torch.nn.Conv1d(1, 2, 5, 2, 2), torch.from_numpy(noise(1, 1, 75))
    plan, whole = chain((1, 1, "t"), (5, 2, 2)).plan(), layer(x).detach()
    joined = plan.run(layer, x, 10)
    assert isinstance(joined, torch.Tensor) and not joined.requires_grad
    assert_same(joined.numpy(), whole.numpy())
    assert_same(plan.run(layer, x, 10, out=np.empty((1, 2, 38), np.float32)), whole.numpy())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"core": 0}, "at least 1"),
        ({"core": (8, 8)}, "one for each of 1 spatial axes"),
        ({"overlap": -1}, "a whole number from 0"),
        ({"overlap": "wide"}, "a whole number from 0"),
        ({"out": np.empty((1, 1, 39))}, "is 1x1x39, but .* is 1x1x40"),
        ({"out": [None, None]}, "for each result"),
        ({"x": noise(40)}, "has 3 dimensions"),
        ({"x": noise(1, 1, 0)}, "not 0"),
        ({"function": lambda piece: None}, "returned a NoneType"),
        ({"function": lambda piece: piece[..., 1:]}, "should have 40 units"),
    ],
)
def test_bad_arguments(options, message):
    model = chain((1, 1, "t"), (3, 1, 1))
    with pytest.raises(RFGraphError, match=message):
        model.plan().run(**{"function": model, "x": noise(1, 1, 40), **options})


def test_the_input_is_not_overwritten():
    model, x = chain((1, 1, "t"), (3, 1, 1)), noise(1, 1, 40)
    with pytest.raises(RFGraphError, match="must not be input 'x'"):
        model.plan().run(model, x, 8, out=x[:])
    assert np.array_equal(x, noise(1, 1, 40))


def test_a_pickled_plan_runs_at_its_own_size():
    model, x = unet("t"), noise(1, 1, 60)
    plan = model.plan(x.shape)
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(plan))))
    assert (copy, str(copy), copy.to_dict()) == (plan, str(plan), plan.to_dict())
    assert_same(copy.run(model, x, 8), model(x))
    with pytest.raises(RFGraphError, match="only at the size that it was made for"):
        copy.run(model, x[..., :50])


def test_seamless_random_models_join_to_the_whole():
    found = [outcome for seed in range(30) for outcome in random_pieces.outcomes(seed)]
    assert set(found) == {"same"} and len(found) > 100
