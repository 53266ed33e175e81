"""Compile the kernels for GPUs that need not be here, and print what they use as JSON lines."""

import json
import re
import subprocess
import tempfile

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from madle.kernels import diff_triton, topk_triton

INTEGER_POINTERS = ("lengths_ptr", "slots_ptr", "keys_ptr", "index_ptr")


def usage(kernel, constants, capability, warps):
    signature, aligned = {}, {}
    for place, name in enumerate(kernel.arg_names):
        pointer = "*i64" if name in INTEGER_POINTERS else "*fp32"
        signature[name] = "constexpr" if name in constants else pointer if name.endswith("_ptr") else "i32"
        if name.endswith(("_ptr", "_stride")):
            aligned[place,] = [["tt.divisibility", 16]]
    source = ASTSource(kernel, signature, constants, aligned)
    built = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": warps, "enable_fp_fusion": True})
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(built.asm["cubin"])
        file.flush()
        text = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    used = {name: int(value) for name, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", text)}
    return {
        "kernel": kernel.__name__,
        "sm": capability,
        "registers": used["REG"],
        "spilled": used["STACK"] + used["LOCAL"],
        "vector_loads": len(re.findall(r"ld\.global\S*\.v4", built.asm["ptx"])),
        "constants": constants,
    }


for capability in (80, 90):
    for batch, rows, in_place in [(1, 32, False), (1, 4096, True), (4096, 4096, False), (4096, 4096, True)]:
        settings = topk_triton.launch_settings(batch, rows, 256)
        constants = {"D": 256, "K": 5, "HAS_SLOTS": in_place, "UNIT_ROWS": in_place, **settings}
        print(json.dumps(usage(topk_triton.scan_kernel, constants, capability, topk_triton.WARPS)))
    constants = {"K": 5, "N_KEYS": 640, "PADDED": 1024}
    print(json.dumps(usage(topk_triton.merge_kernel, constants, capability, topk_triton.WARPS)))
    constants = {"D": 256, "CHANNELS": 12, "LANES": diff_triton.LANES, "HUGE": False}
    print(json.dumps(usage(diff_triton.diff_kernel, constants, capability, diff_triton.WARPS)))
