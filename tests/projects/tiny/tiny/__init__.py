from tiny._C import answer
from tiny.words import WORD

__all__ = ["WORD", "answer"]
