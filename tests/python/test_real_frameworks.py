"""Arrays pass to and from the real PyTorch and CuPy. These need the library and a GPU."""

import numpy as np
import pytest

import oarlock
import oarlock.vectors as bsdb

ROWS = np.random.default_rng(0).normal(size=(5000, 96)).astype(np.float32)
EXPECTED = np.linalg.norm(ROWS.astype(float) - ROWS[0], axis=1)


def framework(name):
    library = pytest.importorskip(name)
    if not library.cuda.is_available():
        pytest.skip(f"{name} finds no GPU")
    return library


def test_pytorch():
    torch = framework("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        rows = torch.from_numpy(ROWS / 2).cuda()
        torch.cuda._sleep(200_000_000)
        rows *= 2
        found = bsdb.l2_batch(rows[0], rows)
        tensor = torch.from_dlpack(found)
        assert tensor.data_ptr() == found.__cuda_array_interface__["data"][0]
        np.testing.assert_allclose(tensor.cpu().numpy(), EXPECTED, rtol=1e-5)
    for view in (rows.T[:, :50], rows.half(), rows.bfloat16(), rows.double()[::3]):
        on_host = view.float().cpu()
        expected = bsdb.l1_batch(on_host[1], on_host)
        np.testing.assert_allclose(bsdb.l1_batch(view[1], view).numpy(), expected, rtol=1e-5)


def test_cupy():
    cupy = framework("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        rows = cupy.asarray(ROWS / 2) * 2
        kept = oarlock.Device("cuda").put(rows)
        assert cupy.asarray(kept).data.ptr == cupy.from_dlpack(kept).data.ptr == rows.data.ptr
        found = cupy.asarray(bsdb.l2_batch(rows[0], rows[::-1]))
        np.testing.assert_allclose(found.get(), EXPECTED[::-1], rtol=1e-5)
