import ctypes

from plain import _C

answer = ctypes.CDLL(_C.__file__).binding_answer
