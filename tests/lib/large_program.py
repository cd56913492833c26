"""The workload `shapes`, with as many more functions as a test wants."""
from pathlib import Path

from harness import CHECKOUT, run


def build(path: Path, functions: int) -> Path:
    filler = path.with_suffix(".s")
    with filler.open("w") as out:
        out.write('.section .note.GNU-stack,"",%progbits\n.text\n')
        for number in range(functions):
            name = f"filler_{number}"
            out.write(f".type {name},%function\n{name}: .long 0\n.size {name},4\n")
    source = CHECKOUT / "tests/workloads/shapes.c"
    run("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", "-o", path, source, filler)
    return path
