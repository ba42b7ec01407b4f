"""How the nightly job trains its two models: the config's [svm] and [mlp] tables."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Learner = Literal["single", "bagged", "boosted"]
Kernel = Literal["rbf", "linear", "poly"]
Partition = Literal["none", "site", "window", "both"]
Electorate = Literal["everyone", "local"]


class SvmParams(BaseModel):
    """Kernels are `exp(-gamma |a-b|^2)`, `a.b` and `(gamma a.b + 1)^degree`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    learner: Learner = "bagged"
    rounds: int = Field(default=10, ge=1, le=1000)
    kernel: Kernel = "rbf"
    c: float = Field(default=1.0, gt=0)
    gamma: float | None = Field(default=None, gt=0)
    degree: int = Field(default=2, ge=1, le=6)

    def gamma_for(self, features: int) -> float:
        return self.gamma or 0.25 / features


class SvmSettings(SvmParams):
    gamma: float | None = Field(default=0.06, gt=0)
    partition: Partition = "both"
    electorate: Electorate = "local"
    years: int = Field(default=3, ge=1, le=50, description="the latest of the training years")


class MlpSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    nets: int = Field(default=4, ge=1, le=1024, description="per fold and horizon")
    hidden: int = Field(default=16, ge=1, le=4096)
    updates: int = Field(default=200_000, ge=1, le=100_000_000)
    metaplasticity: float = Field(default=0.5, ge=0, le=10, description="the paper's B; 0 is plain backprop")
    learning_rate: float = Field(default=0.08, gt=0, description="the first step's; it falls linearly to 0")
    alpha: float = Field(
        default=9.0, ge=0, description="the L2 penalty, beside the loss summed over the rows"
    )
    huber: float = Field(
        default=0.3, gt=0, description="in target deviations; a small one aims at the median"
    )
    max_features: float = Field(default=0.7, gt=0, le=1, description="the share of inputs for a pair of nets")


# The forecaster's defaults suit many redundant inputs and a very noisy target. These suit other tables.
GENERAL_CLIP = 6  # standard deviations
GENERAL_PURPOSE: dict = {"learning_rate": 0.1, "alpha": 0.03, "huber": 1.0, "max_features": 1.0}
