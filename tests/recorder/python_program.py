"""Launches kernels through ctypes from many kinds of Python frame, with a name for each."""

import ctypes
import multiprocessing
import sys
import threading
import time

cuda = ctypes.CDLL("libcuda.so.1")
length = ctypes.c_uint32(0)
arguments = (ctypes.c_void_p * 1)(ctypes.addressof(length))


def launch_of(name):
    kernel = ctypes.c_void_p()
    cuda.cuModuleGetFunction(ctypes.byref(kernel), None, name.encode())
    return kernel, 1, 1, 1, 32, 1, 1, 0, None, arguments, None


def plain():
    cuda.cuLaunchKernel(*launch_of("plain"))  # <- plain


def generator():
    yield
    cuda.cuLaunchKernel(*launch_of("generator"))  # <- generator


def größe():
    cuda.cuLaunchKernel(*launch_of("größe"))  # <- größe


def threaded():
    cuda.cuLaunchKernel(*launch_of("threaded"))  # <- threaded


class Model:
    def __init__(self):
        cuda.cuLaunchKernel(*launch_of("__init__"))  # <- __init__


def alternating():
    same = launch_of("alternating")
    for _ in range(300):
        cuda.cuLaunchKernel(*same)  # <- even
        cuda.cuLaunchKernel(*same)  # <- odd


def main():
    cuda.cuInit(0)
    plain()  # <- caller
    list(generator())
    größe()
    for _ in range(100):  # often enough for the interpreter to specialize the call
        Model()
    thread = threading.Thread(target=threaded)
    thread.start()
    thread.join()
    alternating()
    cuda.cuCtxSynchronize()
    if sys.argv[1:] == ["fork"]:
        time.sleep(0.5)  # such a worker leaves through _exit, which may lose this much


if __name__ == "__main__":
    if len(sys.argv) > 1:
        child = multiprocessing.get_context(sys.argv[1]).Process(target=main)
        child.start()
        child.join()
    else:
        main()
