"""A self-test that touches every library."""

import subprocess

import minitorch

fibonacci = minitorch.matrix_power([[1, 1], [1, 0]], 10)[0][1]
segment = subprocess.run([minitorch.shm_manager()], check=True, capture_output=True, text=True).stdout.strip()
assert (fibonacci, segment) == (55, "/minitorch-32")
print(f"The tenth Fibonacci number is {fibonacci:.0f}, after {minitorch.tensors_made()} tensors.")
