import os
import sys


def set_up_threads() -> None:
    """For the start of every command, because OpenMP reads its variables when it is loaded."""
    # By default, torch's threads spin for long while they wait, which can make training on a busy machine
    # tens of times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # torchrun sets this for several processes on a machine. Ours divide the cores only while they all work.
    if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1 and os.environ.get("OMP_NUM_THREADS") == "1":
        del os.environ["OMP_NUM_THREADS"]
    # torch and Faiss each bring LLVM's OpenMP. A second copy aborts the process unless it is allowed,
    # and then crashes in its worker threads, so it gets none.
    if sys.platform == "darwin":
        os.environ.update(KMP_DUPLICATE_LIB_OK="TRUE", OMP_NUM_THREADS="1")


def single_threaded() -> None:
    """Keep Faiss and BLAS to one thread in each process: for one list, more threads only wait for each other.

    They read this when they are first imported, as they are in every process started from now on.
    """
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)
