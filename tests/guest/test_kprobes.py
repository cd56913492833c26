"""profctl count on kernel functions, which a guest's kernel can probe."""
import pytest
from harness import PROFCTL, parse_folded, run

pytestmark = pytest.mark.guest


def test_a_kernel_function_gives_folded_lines(spawn):
    sleeper = spawn("sh", "-c", "while sleep 0.05; do :; done")
    result = run(PROFCTL, "count", "-f", "-P", "-D", 2, "ktime_get")
    profile = parse_folded(result.stdout)
    assert {stack[-1] for stack in profile} == {"ktime_get_[k]"}, result.stderr
    assert any(stack[0] == "sleep" for stack in profile), sleeper
