from tests.cli.conftest import freshrank, write_log

__all__ = ["freshrank", "write_log"]
