"""Gradients by reverse mode. The backward pass is ordinary queued work.

Where a derivative is not unique, these conventions hold.

- The operands of `maximum`, and the elements of `max`, share the gradient where they tie. In
  `sort`, `median` and `quantile`, tied elements take it in their stable order.
- `clip` passes the gradient at a bound. That of `abs` at 0 is 0.
- The gradient of a real loss ``L`` for a complex ``z`` is ``dL/d real(z) + 1j * dL/d imag(z)``.
- In `linalg.svd`, `linalg.eigh` and `linalg.eig`, the vectors of repeated values have no finite
  gradient, and repeated values have no second order. A loss that depends on the phases of complex
  vectors, or on vectors that only complete a basis, fails at the wait.
- `linalg.pinv` and `linalg.lstsq` treat the rank as constant.
- The gradient of `linalg.det` is right for singular matrices too, at the cost of an SVD.
  `linalg.slogdet` is faster.

These samplers pass gradients to their parameters, by reparameterisation: ``uniform``, ``normal``,
``lognormal``, ``exponential``, ``gamma`` to its scale, and ``multivariate_normal`` to its mean, and
with ``method="cholesky"`` to its covariance. The other samplers, and `nextafter`, have no gradient.
"""

from aarray.autograd.backward import grad
from aarray.autograd.recorder import is_recording, pause, record

__all__ = ["grad", "is_recording", "pause", "record"]
