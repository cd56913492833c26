"""Names, inline chains, files and lines agree with llvm-symbolizer on real binaries."""
import json
import os
import random
import re
from collections import defaultdict

import pytest
from native_names import FIXTURES, ask, run, sections

ADDRESSES = 10000


def symbolize(path, addresses):
    """Each address's frames, outermost first, with mangled names."""
    lines = run(
        *("llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={path}"),
        text="".join(f"{address:#x}\n" for address in addresses),
    )
    return [json.loads(line)["Symbol"][::-1] for line in lines.splitlines()]


def demangle(symbols):
    symbols = sorted(symbols)
    lines = run(
        "c++filt", "--no-params", "--no-verbose", text="\n".join(symbols) + "\n"
    )
    cut = [
        name if len(name) <= 1024 else name[:1021] + "..."
        for name in lines.splitlines()
    ]
    return dict(zip(symbols, cut))


def stem(symbol):
    """Without a version or a clone's suffix, which DWARF does not have."""
    return re.split("[@.]", symbol)[0]


def read_symbols(path):
    """The names and sizes at each address, from the debug file if there is one."""
    build = re.search(r"Build ID: (..)(\w+)", run("readelf", "-n", path))
    debug = build and f"/usr/lib/debug/.build-id/{build[1]}/{build[2]}.debug"
    table = run("nm", "-S", debug if debug and os.path.exists(debug) else path)
    symbols = defaultdict(dict)
    for address, size, name in re.findall(
        r"^(\w{16})( \w{16})? [tTwWi] ([^@\n]+)", table, re.M
    ):
        symbols[int(address, 16)][name] = int(size or "0", 16)
    return symbols


def covers(aliases, start, address):
    size = max(aliases.values())
    return not size or start <= address < start + size


def same_inlined_function(ours, theirs):
    """Lacking a linkage name, the reference has no scope. In C it gives asm labels."""
    return ours == theirs or ours.endswith("::" + theirs) or theirs == "__GI_" + ours


def same_place(ours, theirs):
    """The reference repeats a directory that is relative."""
    tail = os.path.normpath(ours.file).lstrip("./")
    file = os.path.normpath(theirs["FileName"])
    return ours.line == theirs["Line"] and (not ours.line or file.endswith(tail))


@pytest.mark.parametrize(
    "path",
    [run("gcc", "-print-file-name=libc.so.6").strip()]
    + [FIXTURES / f"names/words_{compiler}" for compiler in ("gcc", "clang", "rust")],
    ids=["libc", "gcc", "clang", "rust"],
)
def test_random_addresses(path):
    text = sections(path)[".text"]
    choose = random.Random(1)
    addresses = sorted(
        text.address + choose.randrange(text.size) for _ in range(ADDRESSES)
    )
    shift = text.address - text.offset
    answer = ask(path, [address - shift for address in addresses])
    assert not {"remark", "error"} & set(answer.notes)

    reference = symbolize(path, addresses)
    symbols = read_symbols(path)
    readable = demangle(
        {frame["FunctionName"] for frames in reference for frame in frames} - {""}
        | {name for aliases in symbols.values() for name in aliases}
    )
    sizes = {name: (at, size) for at in symbols for name, size in symbols[at].items()}
    wrong = []
    for address, ours, theirs in zip(addresses, answer.names, reference, strict=True):
        if ours.frames:
            aliases = symbols[ours.start + shift]
            agrees = (
                ours.frames[0].function in map(readable.get, aliases)
                and covers(aliases, ours.start + shift, address)
                and stem(theirs[0]["FunctionName"]) in ["", *map(stem, aliases)]
                and len(ours.frames) == len(theirs)
                and all(map(same_place, ours.frames, theirs))
                and all(
                    same_inlined_function(a.function, readable[b["FunctionName"]])
                    for a, b in zip(ours.frames[1:], theirs[1:])
                )
            )
        else:  # only padding may go unnamed
            start, size = sizes.get(theirs[0]["FunctionName"], (0, 0))
            agrees = not start <= address < start + size
        if not agrees:
            wrong.append((hex(address), ours, theirs))
    assert not wrong[:3], f"{len(wrong)} differ"
    assert sum(bool(name.frames) for name in answer.names) > 0.95 * ADDRESSES
    assert sum(len(name.frames) > 1 for name in answer.names) > 0.1 * ADDRESSES
