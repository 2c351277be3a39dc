from sample._C import answer

__all__ = ["answer"]
