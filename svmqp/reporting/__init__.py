"""One self-contained web page about a result."""

from svmqp.reporting.page import write_report

__all__ = ["write_report"]
