"""Running networks in bfloat16."""

import torch


def fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def reduced_precision(device: torch.device, bfloat16: bool) -> torch.autocast:
    """A context in which layers run in bfloat16, if asked."""
    # A cached cast would outlive the CUDA graph that made it.
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, bfloat16, cache_enabled=False)
