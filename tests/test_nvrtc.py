"""The kernels compile for real cards, which takes no driver."""

import re

import pytest

from gputree.kernels.cuda.source import OPTIONS, cuda_source
from tests.support import require


@pytest.fixture(scope="module")
def nvrtc():
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        require(False, f"NVRTC is not installed ({error})")
    return nvrtc


@pytest.mark.parametrize("card", ["75", "90", "newest"])
def test_kernels_compile_without_warnings_or_spills(nvrtc, card):
    card = max(nvrtc.nvrtcGetSupportedArchs()[1]) if card == "newest" else card
    # CuPy adds -ftz.
    options = [*OPTIONS, "-ftz=true", f"--gpu-architecture=sm_{card}", "--ptxas-options=-v"]
    _, program = nvrtc.nvrtcCreateProgram(cuda_source().encode(), b"gputree.cu", 0, [], [])

    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])

    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    log = log.decode()
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
    assert "warning" not in log, log
    kernels = re.findall(r"Compiling entry function '(\w+)'", log)
    assert len(kernels) == cuda_source().count("__global__")
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
