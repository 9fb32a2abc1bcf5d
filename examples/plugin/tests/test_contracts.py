import numpy as np
import pytest

from routetune.testing import BackendContract, SearchContract


class TestDense(BackendContract):
    @pytest.fixture
    def config(self, tmp_path):
        np.save(tmp_path / "w.npy", np.ones((8, 4), np.float32))
        return {"backend": "dense", "weights": str(tmp_path / "w.npy")}

    @pytest.fixture
    def edit(self, config):
        return lambda: np.save(config["weights"], np.zeros((8, 4), np.float32))


class TestGreedy(SearchContract):
    @pytest.fixture
    def search(self):
        return "greedy"
