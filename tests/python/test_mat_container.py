"""What the readers of cases and of scans share about MATLAB's files."""

import h5py
import numpy as np

from oarlock.elastography._formats.mat_file import MatFile


def test_an_array_that_lies_in_another_file_is_not_read(tmp_path):
    path, other = tmp_path / "scan.mat", tmp_path / "other"
    np.ones(4).tofile(other)
    with h5py.File(path, "w", userblock_size=512) as file:
        file["inside"] = np.ones(4)
        file.create_dataset("outside", (4,), "f8", external=[(str(other), 0, 32)])
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3".ljust(124) + b"\0\2IM")
    assert list(MatFile(path).read("inside", "outside")) == ["inside"]
