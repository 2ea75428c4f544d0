"""Every training choice, the presets, and `--config` files."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from divrec.errors import DivrecError
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.pdgan.config import GanConfig, KernelConfig
from divrec_training.scoring.placements import FEATURE_NAMES


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ScorerConfig(Section):
    kind: Literal["learned", "match", "generator"] = "learned"
    taste: Literal["least_squares", "generator"] = "least_squares"
    """The second embedding that a scorer reads: implicit least squares, or PD-GAN's generator."""
    taste_dimensions: int | None = Field(default=None, ge=1, le=1024)
    """None picks 64, or up to 256 where the data is sparse."""
    ignore: tuple[str, ...] = ()
    """Features that the learned scorers do without."""

    @field_validator("ignore")
    @classmethod
    def _known_features(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name not in FEATURE_NAMES]:
            raise ValueError(f"unknown feature {unknown[0]!r}; choose from {', '.join(FEATURE_NAMES)}")
        return names

    @model_validator(mode="after")
    def _generator_is_fitted(self) -> Self:
        if self.kind == "generator" and self.taste != "generator":
            raise ValueError('kind = "generator" needs taste = "generator"')
        return self


class VarietyConfig(Section):
    recall_budget: float = Field(default=0.03, ge=0, lt=1)
    """The share of validation recall that diversity=0.5 may cost "for you". Other lists get a sixth of it.
    Without categories, "for you" gets a quarter more and the others nothing."""
    weights: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    """Fixed weights at diversity 0.5 and 1, in place of calibration."""
    factor_weight: float = Field(default=0.1, ge=0)
    """Of the kernel's low-rank part."""
    category_weight: float = Field(default=1.0, ge=0)
    """Of its heaviest facet, which is usually the category."""
    learn_facets: bool = True
    """Without this, the category is the only facet."""
    personalisation: float = Field(default=0.25, ge=0, le=10)
    """0 gives every user the same weight."""


class Config(Section):
    validation_share: float = Field(default=0.15, gt=0, lt=1)
    matching: Literal["dgcn", "generator"] = "dgcn"
    """The embedding that the index searches."""
    dgcn: DgcnConfig = DgcnConfig()
    generator: GanConfig = GanConfig()
    kernel: KernelConfig = KernelConfig()
    scorer: ScorerConfig = ScorerConfig()
    variety: VarietyConfig = VarietyConfig()


_DGCN = {
    "encoder": "convolution",
    "loss": "log",
    "dimensions": 32,
    "neighbours": 10,
    "dropout": 0.1,
    "alpha": 1.0,
    "beta": 0.45,
    "gamma": 0.02,
    "negatives": 4,
    "shared_negatives": 0,
    "grouped": False,
    "recency": 0.0,
    "half_life": None,
    "batch_size": 2048,
    "learning_rate": 0.03,
    "anneal": True,
    "amsgrad": True,
    "weight_decay": 0.7,
    "epochs": 36,
    "patience": 15,
    "validation_k": 300,
}
_PDGAN = {
    "generator": {"pretraining": {"dimensions": 30}},
    "kernel": {"row_lengths": "category_count"},
    "scorer": {"kind": "generator", "taste": "generator"},
    # Equation 5, divided by alpha.
    "variety": {
        "weights": ((1 - GanConfig.alpha) / GanConfig.alpha, 1.0),
        "factor_weight": 1.0,
        "category_weight": 0.0,
        "personalisation": 0.0,
    },
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": _PDGAN | {"dgcn": _DGCN},
    # DGCN has no re-ranking, so variety is added only above diversity 0.5.
    "dgcn": {
        "dgcn": _DGCN,
        "scorer": {"kind": "match"},
        "variety": {"weights": (0.0, 2.0), "learn_facets": False},
    },
    "pdgan": _PDGAN | {"matching": "generator"},
}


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
    try:
        return Config.model_validate(_merged(PRESETS[preset], overrides))
    except ValidationError as error:
        problem = error.errors()[0]
        unknown = problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        reason = "there is no such setting" if unknown else problem["msg"].removeprefix("Value error, ")
        raise DivrecError(f"config {'.'.join(map(str, problem['loc']))!r}: {reason}") from error


def _merged(base: Any, override: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(override, dict):
        return override
    return base | {name: _merged(base.get(name), value) for name, value in override.items()}
