"""Waits after each launch, from two lines. Only the loop's wait can go."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")
length = ctypes.c_uint32(1000)
arguments = (ctypes.c_void_p * 1)(ctypes.addressof(length))


def made_by(function, *more):
    handle = ctypes.c_void_p()
    assert function(ctypes.byref(handle), *more) == 0
    return handle


def finish(stream):
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, arguments, None)
    cuda.cuStreamSynchronize(stream)
    assert cuda.cuStreamQuery(stream) == 0


cuda.cuInit(0)
made_by(cuda.cuDevicePrimaryCtxRetain, 0)
kernel = made_by(cuda.cuModuleGetFunction, None, b"spin")
streams = [made_by(cuda.cuStreamCreate, 0) for _ in range(4)]
for step in range(24):
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, streams[step % 4], arguments, None)
    cuda.cuStreamSynchronize(streams[step % 4])  # <- sync
finish(streams[0])
