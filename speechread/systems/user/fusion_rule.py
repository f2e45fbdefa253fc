"""A user's Python function as the fusion rule of a multi-stream system."""

import numpy as np
from pydantic import Field

from speechread.arrays import Floats
from speechread.features.user.user_code import UserCodeError, UserCodeSettings


class FusionRuleSettings(UserCodeSettings):
    """`fuse(first, second, weights, **options)` returns fused log likelihoods. See docs/swapping.md."""

    function: str = Field("fuse", description="Name of the function in `file`")

    def fuse_scores(self, first: Floats, second: Floats, weights: Floats) -> Floats:
        """Call the function on copies of the log likelihoods `first` and `second` (T, U), and `weights` (T, 1)."""
        fused = self.call_function(first.copy(), second.copy(), weights.copy())
        if fused.shape != first.shape:
            raise UserCodeError(f"{self.file}: {self.function} returned the shape {fused.shape}, not {first.shape}")
        if not np.isfinite(fused).all():
            raise UserCodeError(f"{self.file}: {self.function} returned NaN or infinity; floor the probabilities")
        return fused
