import threading

import numpy as np
import pytest

from oncomri.blocks import for_each, map_voxels, product


@pytest.mark.parametrize("seed", range(10))
def test_map_voxels_equals_the_kernel_on_the_whole_array(seed):
    random = np.random.default_rng(seed)
    signal = random.random((3, *random.integers(1, 9, 3)))
    mask = random.random(signal.shape[1:]) < random.choice([0, 0.5, 1])
    total, doubled = np.full(mask.shape, -1.0), np.full(signal.shape, -1.0)
    options = {"block_size": int(random.integers(1, 40)), "mask": mask, "threads": int(random.integers(1, 4))}
    map_voxels(lambda block: (block.sum(axis=0), 2 * block), signal, [total, doubled], **options)
    np.testing.assert_allclose(total, np.where(mask, signal.sum(axis=0), -1))
    np.testing.assert_array_equal(doubled, np.where(mask, 2 * signal, -1))


def test_an_error_on_any_thread_stops_the_rest_and_is_raised():
    done = []

    def work(item):
        done.append(item)
        if item == 5:
            raise KeyError(item)

    with pytest.raises(KeyError):
        for_each(work, range(1_000_000), threads=3)
    assert len(done) < 1_000_000


def test_progress_stays_on_the_calling_thread():
    callers = set()
    for_each(abs, range(1000), threads=4, progress=lambda _: callers.add(threading.current_thread()))
    assert callers == {threading.current_thread()}


@pytest.mark.parametrize("sizes", [(3000, 12, 700), (700, 12, 3001), (5, 900, 800), (1, 1, 1), (0, 3, 4)])
def test_product_equals_matmul(sizes):
    random = np.random.default_rng(0)
    left, right = random.random(sizes[:2]), random.random(sizes[1:], np.float32)
    np.testing.assert_allclose(product(left, right), left @ right, rtol=1e-12)
