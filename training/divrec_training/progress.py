"""One line on standard error for each stage of training, and a live one for the stage in hand."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)

    @contextmanager
    def stage(self, name: str) -> Iterator[Callable[[dict[str, float]], None]]:
        """Yields a function that shows an epoch's figures."""

        def show(figures: dict[str, float]) -> None:
            line = f"{name}: " + ", ".join(
                f"{key.replace('_', ' ')} {value:.4g}" for key, value in figures.items()
            )
            if self._console.is_terminal:
                status.update(line)
            else:
                self._console.print(f"  {line}", soft_wrap=True)

        started = time.perf_counter()
        with self._console.status(name) as status:
            yield show
        self._console.print(f"{name}: {time.perf_counter() - started:.1f} s")
