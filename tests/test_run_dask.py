"""`Tiling.run` on Dask arrays."""

import os

import numpy as np
import pytest
from test_run import assert_same, chain, noise, shapes_of, two_rates, two_rates_feed, unet

from rfgraph import RFGraphError

dask_array = pytest.importorskip("dask.array")


@pytest.mark.parametrize("declared", [("h", "w"), (32, 32)])
def test_the_result_is_lazy_and_the_same_as_for_an_array(declared):
    def noted(block):
        read.append(block.shape)
        return block

    model, x, read = unet(*declared), noise(1, 1, 70, 91), []
    plan = model.plan()
    source = dask_array.from_array(x, chunks=(1, 1, 25, 40)).map_blocks(noted, meta=x[:0, :0, :0, :0])
    lazy = plan.run(model, source, 16)
    assert (read, len(model.shapes), lazy.shape, lazy.dtype) == ([], 1, (1, 2, 70, 91), np.float32)
    lazy[..., :4, :4].compute()
    assert len(read) <= 2 and len(model.shapes) == 2
    assert_same(lazy.compute(), plan.run(model, x, 16))


def test_several_outputs_share_their_pieces():
    model, feed = two_rates(), two_rates_feed(48)
    lazy = model.plan(shapes_of(feed)).run(model, feed | {"x": dask_array.from_array(feed["x"], chunks=7)}, 12)
    results = dask_array.compute(*lazy)
    assert len(model.shapes) == 1 + 4
    for joined, whole in zip(results, model(feed), strict=True):
        assert_same(joined, whole)


def test_a_lazy_result_takes_no_out():
    model = chain((1, 1, "t"), (3, 1, 1))
    with pytest.raises(RFGraphError, match="lazy"):
        model.plan().run(model, dask_array.zeros((1, 1, 40)), out=np.empty((1, 1, 40)))


def test_two_workers_join_what_one_process_does():
    distributed = pytest.importorskip("distributed")
    model, x = unet("d", "h", "w"), noise(1, 1, 36, 40, 44)
    plan, stored = model.plan(x.shape), model.proto.SerializeToString()

    def segment(piece):
        import onnxruntime

        (y,) = onnxruntime.InferenceSession(stored).run(None, {"x": piece})
        return np.concatenate([y, np.full_like(y[:, :1], os.getpid())], 1)

    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        joined = plan.run(segment, dask_array.from_array(x, chunks=20), 12).compute()
        workers = set(client.run(os.getpid).values())
    assert set(np.unique(joined[:, 2])) <= workers
    assert np.array_equal(joined[:, :2], plan.run(segment, x, 12)[:, :2])
    assert_same(joined[:, :2], model(x))
