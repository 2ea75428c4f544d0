import os
import sys


def single_threaded() -> None:
    """Keep Faiss and BLAS to one thread in each process: for one list, more threads only wait for each other.

    They read this when they are first imported, as they are in every process started from now on.
    """
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)
