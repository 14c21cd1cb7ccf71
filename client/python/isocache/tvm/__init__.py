"""TVM builds, cached by the structure of the module."""

from ._compile import compile

__all__ = ["compile"]
