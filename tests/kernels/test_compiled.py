import json
import os
from pathlib import Path

import pytest

from tests.processes import ROOT, run

pytest.importorskip("triton")


def test_kernels_compile_for_sm80_and_sm90_without_spills(tmp_path):
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    builds = list(map(json.loads, run("python", Path(__file__).with_name("compiled.py"), env=env).stdout.splitlines()))
    assert len(builds) == 12
    assert [build for build in builds if build["spilled"]] == []
    assert all(build["vector_loads"] for build in builds if build["kernel"] == "scan_kernel")


def test_the_gpu_benchmark_runs_at_tiny_sizes_and_writes_its_table(tmp_path):
    table = tmp_path / "gpu.md"
    run("python", "-m", "pytest", "-q", "benches/test_gpu.py", "--tiny", "--table", table, cwd=ROOT)
    assert all(name in table.read_text() for name in ("cosine_topk", "diff_encode", "whole step", "one engine"))
