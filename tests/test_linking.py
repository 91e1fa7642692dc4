"""Code links wherever the system puts it, also in a fragmented address space."""

import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, mmap
import numpy as np
import numstage as ns

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]

def reserve(size):
    return libc.mmap(None, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)

def f(x):
    return np.exp(x) * 1.5 + 0.25

x = np.ones(100)
ns.jit(np.negative)(x)
# Use up the gaps that there are, and then leave lone pages that lie 4 GB apart.
start = reserve(2**38)
for _ in range(10**6):
    if reserve(mmap.PAGESIZE) < start:
        break
for k in range(1, 64):
    libc.munmap(start + k * 2**32, mmap.PAGESIZE)
assert np.allclose(ns.jit(f)(x), f(x))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on how Linux places mappings")
def test_free_pages_may_lie_far_apart(tmp_path):
    script = tmp_path / "scattered.py"
    script.write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
