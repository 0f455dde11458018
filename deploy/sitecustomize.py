"""Runs as the image's Python starts, and has numba compile for a class of processors.

By default it compiles for one model, and the image's kernels would serve no other. Generic ones
would serve all, but take up to twice as long.
"""

import os
from pathlib import Path

X86_64_V3 = {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"}

flags = Path("/proc/cpuinfo").read_text().split()
os.environ["NUMBA_CPU_NAME"] = "x86-64-v3" if X86_64_V3.issubset(flags) else "generic"
os.environ["NUMBA_CPU_FEATURES"] = ""
