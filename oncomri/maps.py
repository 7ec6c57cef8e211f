"""What a map holds and how it is first shown, the same in files, in the scene and in reports."""

from dataclasses import dataclass

import numpy as np

_WINDOW_SAMPLE = 50_000


@dataclass(frozen=True)
class Quantity:
    """`key` names files and node references, and never changes. `unit` is empty for a pure number."""

    key: str
    name: str
    unit: str
    window: tuple[float, float] | None = None
    colours: str = "gray"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def ucum(self) -> str:
        """The unit's code in DICOM and in file headers."""
        return self.unit.replace("²", "2") or "1"

    def window_for(self, values: np.ndarray, tissue: np.ndarray | None = None) -> tuple[float, float]:
        """The fixed window if there is one, else from 0 to nearly the highest value in `tissue`."""
        if self.window:
            return self.window
        step = (values.size // _WINDOW_SAMPLE) | 1
        sample = values.reshape(-1)[::step]
        known = np.isfinite(sample) if tissue is None else np.isfinite(sample) & tissue.reshape(-1)[::step]
        top = float(np.percentile(sample[known], 99)) if known.any() else 0.0
        return 0.0, top if top > 0 else 1.0
