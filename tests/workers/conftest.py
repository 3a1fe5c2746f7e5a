from tests.daemon.conftest import chain, launch

__all__ = ["chain", "launch"]
