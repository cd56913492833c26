"""Reads Prometheus's text format."""
import re
from decimal import Decimal

Labels = frozenset[tuple[str, str]]
Metrics = dict[str, dict[Labels, Decimal]]

CPU = "profd_unit_cpu_seconds_total"
THROTTLED = "profd_unit_throttled_seconds_total"
WAITS = "profd_unit_runqueue_wait_seconds"


def parse(text: str) -> Metrics:
    """Empty labels are left out, as Prometheus does."""
    metrics: Metrics = {}
    for name, inside, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.M):
        pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', inside)
        labels = frozenset((k, re.sub(r"\\(.)", r"\1", v)) for k, v in pairs if v)
        assert labels not in metrics.setdefault(name, {})
        metrics[name][labels] = Decimal(value)
    return metrics


def total(metrics: Metrics, name: str, **labels: str) -> Decimal:
    series = metrics.get(name, {}).items()
    return sum((v for has, v in series if has >= set(labels.items())), Decimal())


def total_ns(metrics: Metrics, name: str, **labels: str) -> int:
    return round(total(metrics, name, **labels) * 10**9)
