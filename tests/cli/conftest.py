from tests.gate.conftest import shop

__all__ = ["shop"]
