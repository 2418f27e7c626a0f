"""The cache of compiled kernels never gives old code, and never stops a computation."""

import errno
import importlib
import shutil
import sys
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

import skgm
from skgm._jit._compile import SHARED_FILES

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is cached")

KERNEL = """
from ._compile import kernel
from ._vectors import LANES

@kernel
def lanes():
    return LANES
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "cached_kernels"
    folder.mkdir()
    for name in SHARED_FILES:
        shutil.copy(Path(skgm.__file__).parent / "_jit" / name, folder)
    (folder / "__init__.py").touch()
    (folder / "_vectors.py").write_text("LANES = 8")
    (folder / "one.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return folder


def start():
    """Return the kernel's result after a new import, and whether it was cached."""
    for name in [name for name in sys.modules if name.startswith("cached_kernels")]:
        del sys.modules[name]
    lanes = importlib.import_module("cached_kernels.one").lanes
    return lanes(), bool(lanes.stats.cache_hits)


def test_change_to_a_shared_file_compiles_again(package):
    assert [start(), start()] == [(8, False), (8, True)]
    (package / "_vectors.py").write_text("LANES = 4")
    assert [start(), start()] == [(4, False), (4, True)]
    with (package / "_compile.py").open("a") as file:
        file.write("# A later version.\n")
    assert start() == (4, False)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("size", [0, 40])
def test_damaged_file_is_replaced(package, suffix, size):
    start()
    (path,) = package.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:size])
    assert [start(), start()] == [(8, False), (8, True)]


def test_full_disk_neither_stops_nor_revives_old_code(package, monkeypatch):
    def fail(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    start()
    (package / "_vectors.py").write_text("LANES = 4")
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", fail)
    assert [start(), start()] == [(4, False), (4, False)]
