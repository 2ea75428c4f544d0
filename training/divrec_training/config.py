"""Every training choice, the presets, and `--config` files."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from divrec.errors import DivrecError
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.pdgan.config import KernelConfig


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ScorerConfig(Section):
    kind: Literal["learned", "match", "generator"] = "learned"
    taste_dimensions: int = Field(default=32, ge=1)
    ignore: tuple[str, ...] = ()
    """Features that the learned scorer does without."""


class VarietyConfig(Section):
    recall_budget: float = Field(default=0.03, ge=0, lt=1)
    """The share of validation recall that diversity=0.5 may cost."""
    weights: tuple[float, float] | None = None
    """Fixed weights at diversity 0.5 and 1, in place of calibration."""
    factor_weight: float = Field(default=0.1, ge=0)
    category_weight: float = Field(default=1.0, ge=0)
    personalisation: float = Field(default=0.25, ge=0)
    """0 gives every user the same weight."""


class Config(Section):
    validation_share: float = Field(default=0.15, gt=0, lt=1)
    dgcn: DgcnConfig = DgcnConfig()
    kernel: KernelConfig = KernelConfig()
    scorer: ScorerConfig = ScorerConfig()
    variety: VarietyConfig = VarietyConfig()


PRESETS: dict[str, dict[str, Any]] = {"default": {}}


def load_config(preset: str, path: Path | None = None) -> Config:
    """A preset, with the tables of a TOML file laid over it."""
    try:
        overrides = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise DivrecError(f"cannot read {path}: {error}") from error
    return configure(preset, overrides)


def configure(preset: str, overrides: dict[str, Any]) -> Config:
    if preset not in PRESETS:
        raise DivrecError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    values = dict(PRESETS[preset])
    for name, value in overrides.items():
        base = values.get(name)
        values[name] = base | value if isinstance(base, dict) and isinstance(value, dict) else value
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise DivrecError(f"config {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
