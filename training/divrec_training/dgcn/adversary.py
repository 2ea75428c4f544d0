"""Equation 5: a category classifier behind a gradient reversal layer."""

from torch import Tensor, nn
from torch.nn import functional


def reverse_gradient(values: Tensor, gamma: float) -> Tensor:
    """The same values, through which the gradient comes back multiplied by -gamma."""
    return values.detach() - gamma * (values - values.detach())


class Adversary(nn.Module):
    """The classifier lowers its cross entropy; the encoder raises it, weighted by gamma."""

    def __init__(self, width: int, category_count: int, gamma: float) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, category_count, bias=False)
        self.gamma = gamma

    def forward(self, item_vectors: Tensor, categories: Tensor) -> tuple[Tensor, Tensor]:
        """The loss and the accuracy."""
        logits = self.classifier(reverse_gradient(item_vectors, self.gamma))
        return functional.cross_entropy(logits, categories), (logits.argmax(1) == categories).float().mean()
