"""Moving arrays to a torch device without waiting for it."""

import numpy as np
import torch


def upload(values: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        # torch recycles a pinned block only after the copy from it has finished.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
