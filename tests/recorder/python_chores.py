"""`python_chores.py NAME [SECONDS]` keeps the GPU waiting in one way. It calls through ctypes."""

import ctypes
import gc
import logging
import os
import sys
import threading
import time

cuda = ctypes.CDLL("libcuda.so.1")
# Its calls keep the GIL.
cuda_with_gil = ctypes.PyDLL("libcuda.so.1")
STEPS = 20
KERNEL = b""".version 7.0\n.target sm_75\n.address_size 64
.visible .entry spin(.param .u32 us) { .reg .u32 %n; .reg .u64 %end, %now; .reg .pred %more;
ld.param.u32 %n, [us]; mov.u64 %now, %globaltimer; mad.wide.u32 %end, %n, 1000, %now;
again: mov.u64 %now, %globaltimer; setp.lt.u64 %more, %now, %end; @%more bra again; ret; }"""
context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()


def run_kernel(microseconds=1000, stream=None, driver=cuda):
    length = ctypes.c_uint32(microseconds)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(length))
    driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, arguments, None)
    driver.cuStreamSynchronize(stream)  # <- holder


def décode(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def resize(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def batches():
    while True:
        décode(0.015)
        resize(0.005)
        yield


def computes():
    source = batches()
    for _ in range(STEPS):
        next(source)  # <- computes
        run_kernel()


def collects():
    catalogue = [[item] for item in range(300_000)]
    for _ in range(STEPS):
        gc.collect()  # <- collects
        run_kernel()
    return catalogue


def sleeps():
    for _ in range(STEPS):
        time.sleep(0.015)  # <- sleeps
        run_kernel()


def logs():
    logging.basicConfig(filename=os.devnull, level=logging.INFO)
    values = list(range(100_000))
    for _ in range(STEPS):
        logging.info("values: %s", values)  # <- logs
        run_kernel()


def keeps_the_gil():
    def serve():
        cuda.cuCtxSetCurrent(context)
        stream = ctypes.c_void_p()
        cuda.cuStreamCreate(ctypes.byref(stream), 1)
        for _ in range(STEPS):
            run_kernel(10_000, stream, cuda_with_gil)
            time.sleep(0.001)

    other = threading.Thread(target=serve)
    other.start()
    serve()
    other.join()


def starts_late():
    def serve():
        cuda.cuCtxSetCurrent(context)
        computes()

    for _ in range(60):
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
    time.sleep(0.1)
    late = threading.Thread(target=serve)
    late.start()
    late.join()


def forks_under_the_loader():
    """One thread has the loader's lock and wants the GIL, as under threadpoolctl."""
    entered = threading.Event()

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
    def visit(*_):
        entered.set()
        time.sleep(0.3)
        return 1

    lister = threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=[visit, None])
    lister.start()
    entered.wait()
    time.sleep(0.1)
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    lister.join()
    print("sound")


def churns():
    """All that can change under a sampler: threads, children, deep stacks, code and garbage."""
    def descend(depth):
        return sum(descend(depth - 1) for _ in [0]) if depth else 1

    def work(number):
        cuda.cuCtxSetCurrent(context)
        run_kernel(10)
        for depth in range(0, 300, 10):
            assert eval(compile(f"descend({depth})", f"made {number}", "eval"),
                        {"descend": descend}) == 1
            cycle = [[] for _ in range(1000)]
            cycle.append(cycle)

    end, number = time.monotonic() + float(sys.argv[2]), 0
    while time.monotonic() < end:
        number += 1
        child = os.fork()
        if child == 0:
            resize(0.01)
            os._exit(0)
        threads = [threading.Thread(target=work, args=[number % 100]) for _ in range(3)]
        for thread in threads:
            thread.start()
        gc.collect()
        assert os.waitpid(child, 0)[1] == 0
        for thread in threads:
            thread.join()
    print("sound")


if __name__ == "__main__":
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuModuleLoadData(ctypes.byref(module), KERNEL)
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"spin")
    run_kernel(1)
    globals()[sys.argv[1]]()
