"""The array API standard's `fft`, which is NumPy's, within the memory budget."""

from typing import Any

import numpy as np

from ._api_creation import asarray, from_numpy

fft, ifft = from_numpy(np.fft.fft), from_numpy(np.fft.ifft)
fftn, ifftn = from_numpy(np.fft.fftn), from_numpy(np.fft.ifftn)
rfft, irfft = from_numpy(np.fft.rfft), from_numpy(np.fft.irfft)
rfftn, irfftn = from_numpy(np.fft.rfftn), from_numpy(np.fft.irfftn)
hfft, ihfft = from_numpy(np.fft.hfft), from_numpy(np.fft.ihfft)
fftshift, ifftshift = from_numpy(np.fft.fftshift), from_numpy(np.fft.ifftshift)


def fftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: object = None) -> Any:
    return asarray(np.fft.fftfreq(n, d), dtype=dtype, device=device)


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: object = None) -> Any:
    return asarray(np.fft.rfftfreq(n, d), dtype=dtype, device=device)
