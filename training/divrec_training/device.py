import torch

from divrec.errors import DivrecError


def choose_device(wanted: str) -> torch.device:
    """`wanted` is DIVREC_DEVICE: auto, cpu or cuda."""
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "cuda":
        raise DivrecError("DIVREC_DEVICE is cuda, but torch finds no usable GPU; set it to auto or cpu")
    return torch.device("cpu")
