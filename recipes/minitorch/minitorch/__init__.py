"""A very small tensor library with PyTorch's library graph."""

from minitorch._paths import load_global_deps, shm_manager

load_global_deps()

from minitorch._C import add, matmul, tensors_made  # noqa: E402
from minitorch.functional import matrix_power  # noqa: E402

__all__ = ["add", "matmul", "matrix_power", "shm_manager", "tensors_made"]
