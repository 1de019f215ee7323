"""Compiles a kernel's source with CuPy's own options and headers, and no driver."""

import pytest

#: What `cupy.cuda.compiler`, which needs a driver, adds to the options of every kernel.
ADDED_OPTIONS = ("-ftz=true", "-arch=sm_80", "--device-as-default-execution-space")


def cubin(source, options=()):
    from cupy._core import core
    from cupy.cuda import nvrtc

    options = core.assemble_cupy_compiler_options(options)
    if hasattr(core, "add_cupy_include_dirs"):  # From CuPy 14.3, headers are a separate step.
        options = core.add_cupy_include_dirs(core.add_runtime_include_dirs(options))
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, [*options, *ADDED_OPTIONS])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    return nvrtc.getCUBIN(program)
