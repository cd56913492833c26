"""Names from each way of linking, stripping and shipping debug information."""
import lzma
import os
import random
import re
import shutil
import struct
from itertools import accumulate
from pathlib import Path

import pytest
from native_names import FIXTURES, ask, run, sections, symbol_offsets

SOURCE = Path(__file__).parent.parent / "fixtures/named.c"
INSIDE = Path("/opt/named/program")


def build(path, *flags, compiler="gcc"):
    path.parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O2", *flags, "-o", path, SOURCE)
    return symbol_offsets(path)


def chains(path, *offsets, **options):
    names = ask(path, offsets, **options).names
    return [";".join(frame.function for frame in name.frames) for name in names]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.fixture
def program(tmp_path):
    """Where a container whose root is tmp_path keeps its program."""
    return tmp_path / INSIDE.relative_to("/")


def split(program, debug):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)


def by_build_id(root, program):
    head, tail = re.search(
        r"Build ID: (..)(\w+)", run("readelf", "-n", program)
    ).groups()
    return root / f"usr/lib/debug/.build-id/{head}/{tail}.debug"


@pytest.mark.parametrize(
    "flags",
    [
        "-pie",
        "-no-pie",
        "-static",
        "-fuse-ld=lld",
        "-no-pie -Wl,--section-start=far=0x900000",
    ],
)
def test_ways_of_linking(program, flags):
    at = build(program, *flags.split())
    functions = [
        "exported",
        "internal",
        "far_away",
        "sizeless",
        "sizeless_local",
        "sized",
    ]
    names = ask(program, [at[function] + 1 for function in functions]).names
    assert [(name.start, name.frames[0].function) for name in names] == [
        (at[function], function) for function in functions
    ]
    assert chains(program, at["label"], at["sized"] + 3, 0, 1 << 63) == [
        "sized",
        "",
        "",
        "",
    ]


@pytest.mark.parametrize(
    "flag", ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv", "-fuse-ld=gold"]
)
@pytest.mark.parametrize("section_headers", [True, False])
def test_stripped_code_never_gets_a_neighbours_name(program, flag, section_headers):
    at = build(program, "-rdynamic", flag)
    run("strip", program)
    if not section_headers:
        run("llvm-objcopy", "--strip-sections", program)
    exports = ["exported", "far_away", "main", "sizeless"]
    assert chains(program, *map(at.get, exports)) == exports
    assert ask(program, [at["internal"] + 2, at["sizeless_local"] + 1]).names == [
        (at["internal"], []),
        (at["sizeless_local"] + 1, []),
    ]


@pytest.mark.parametrize(
    "flags", ["-pie", "-fuse-ld=lld", "-fcf-protection -Wl,-z,ibtplt"]
)
def test_plt_stubs(program, flags):
    build(program, *flags.split())
    stubs = re.findall(
        r"^\w+ <(\w+@plt)> \(File Offset: (\w+)\):",
        run("objdump", "-dF", program),
        re.M,
    )
    assert {name for name, _ in stubs} == {"puts@plt", "__cxa_finalize@plt"}
    for name, offset in stubs:
        start = int(offset, 16)
        assert ask(program, [start + 5]).names == [(start, [(name, "", 0)])]
    assert chains(program, sections(program)[".plt"].offset) == [""]


def test_plt_stub_of_an_indirect_function(program):
    build(program, "-static")
    stubs = sections(program)[".plt"]
    assert "strlen@plt" in chains(
        program, *range(stubs.offset, stubs.offset + stubs.size, 8)
    )


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-g -gz", "-g -flto"])
def test_inlines_and_lines(program, compiler, flags):
    at = build(
        program, "-rdynamic", "-fcf-protection=none", *flags.split(), compiler=compiler
    )
    lines = [line.strip() for line in SOURCE.read_text().splitlines()]
    names = ask(program, range(at["exported"], at["exported"] + 8)).names
    assert [
        ("exported", str(SOURCE), lines.index("inlined(value);") + 1),
        ("inlined", str(SOURCE), lines.index("sink = value;") + 1),
    ] in [name.frames for name in names]


def test_inlined_function_without_a_linkage_name_is_qualified():
    path = FIXTURES / "names/words_gcc"
    main = symbol_offsets(path)["main"]
    assert "main;(anonymous namespace)::Tally::add_line" in chains(
        path, *range(main, main + 999)
    )


def has_inlines(path, at, **options):
    return "exported;inlined" in chains(
        path, *range(at["exported"], at["exported"] + 8), **options
    )


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize(
    "place", ["opt/named", "opt/named/.debug", "usr/lib/debug/opt/named"]
)
def test_debug_link_inside_a_root(tmp_path, program, place, build_id):
    at = build(program, "-g", f"-Wl,--build-id={build_id}")
    split(program, tmp_path / place / "program.debug")
    assert chains(INSIDE, at["internal"], root=tmp_path) == ["internal"]
    assert has_inlines(INSIDE, at, root=tmp_path)


def test_build_id_link_resolves_inside_the_root(tmp_path, program):
    at = build(program, "-g")
    split(program, tmp_path / "elsewhere.debug")
    link = by_build_id(tmp_path, program)
    link.parent.mkdir(parents=True)
    link.symlink_to("/elsewhere.debug")
    assert chains(INSIDE, at["internal"], root=tmp_path) == ["internal"]
    link.unlink()
    link.symlink_to(tmp_path / "elsewhere.debug")
    assert chains(INSIDE, at["internal"], root=tmp_path) == [""]


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_file_of_another_build_is_ignored(program, build_id):
    at = build(program, "-g", f"-Wl,--build-id={build_id}")
    debug = program.with_suffix(".debug")
    split(program, debug)
    build(debug, "-g", f"-Wl,--build-id={build_id}", "-Dinternal=impostor")
    answer = ask(program, [at["internal"]])
    assert answer.names == [(at["internal"], [])]
    assert "is not from the same build" in answer.notes["remark"]


def test_debug_file_of_another_user_is_ignored(program):
    at = build(program, "-g")
    split(program, program.with_suffix(".debug"))
    os.chown(program.with_suffix(".debug"), 12345, 12345)
    answer = ask(program, [at["internal"]])
    assert answer.names == [(at["internal"], [])]
    assert "belongs neither to root" in answer.notes["remark"]


def test_fifo_in_place_of_a_debug_file_is_passed_over(tmp_path, program):
    at = build(program, "-g")
    split(program, program.parent / ".debug/program.debug")
    os.mkfifo(program.with_suffix(".debug"))
    assert chains(program, at["internal"]) == ["internal"]


@pytest.mark.parametrize("link", ["/opt/named/shared.dwz", "shared.dwz"])
def test_dwz(tmp_path, program, link):
    at = build(program, "-g")
    twin = shutil.copy(program, tmp_path / "twin")
    shared = program.parent / "shared.dwz"
    run("dwz", "-m", shared, "-M", link, program, twin)
    split(program, program.with_suffix(".debug"))
    assert has_inlines(INSIDE, at, root=tmp_path)
    shared.unlink()
    answer = ask(INSIDE, [at["internal"]], root=tmp_path)
    assert answer.names == [(at["internal"], [("internal", "", 0)])]
    assert ".gnu_debugaltlink" in answer.notes["remark"]


@pytest.mark.parametrize("padding, expected", [(0, "internal"), (20 << 20, "")])
def test_mini_debug_info(tmp_path, program, padding, expected):
    at = build(program, "-rdynamic")
    mini = tmp_path / "mini"
    run("objcopy", "--only-keep-debug", program, mini)
    run("objcopy", "--strip-all", "--keep-symbol=internal", mini)
    mini.write_bytes(lzma.compress(mini.read_bytes() + bytes(padding), preset=0))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={mini}", program)
    assert chains(program, at["internal"], at["exported"]) == [expected, "exported"]
    assert ("remark" in ask(program, [at["main"]]).notes) == bool(padding)


@pytest.mark.parametrize(
    "flags, at_byte, damage, cause",
    [
        ("-gz", 8, struct.pack("<Q", 1 << 40), "no room"),
        ("-gz", 30, bytes(40), "cannot read"),
        ("-gz=none", 0, b"\xff" * 16, "cannot read"),
    ],
    ids=["absurd size", "bad compression", "bad header"],
)
def test_bad_dwarf_costs_only_inlines_and_lines(program, flags, at_byte, damage, cause):
    at = build(program, "-g", flags)
    overwrite(program, sections(program)[".debug_info"].offset + at_byte, damage)
    answer = ask(program, [at["internal"]])
    assert answer.names == [(at["internal"], [("internal", "", 0)])]
    assert cause in answer.notes["remark"]


def write_unit(directory, function, lines):
    """Of one function, whose every byte has the next of these lines in FUNCTION.c."""
    source = directory / f"{function}.s"
    rows = "".join(f".loc 1 {line} {n % 9}\nnop\n" for n, line in enumerate(lines))
    source.write_text(
        f'.file 1 "/{function}.c"\n.globl {function}\n.type {function},@function\n'
        f"{function}:\n{rows}.size {function},.-{function}\n"
        '.section .note.GNU-stack,""\n'
    )
    return source


def test_line_tables_of_many_large_units_take_little_memory(tmp_path):
    dice = random.Random(1)
    lines = {
        function: list(accumulate(dice.choices((0, 0, 1, 7), k=10000), initial=1))
        for function in ["main", *(f"unit{n}" for n in range(29))]
    }
    path = tmp_path / "units"
    run("gcc", "-g", "-o", path, *(write_unit(tmp_path, *u) for u in lines.items()))
    starts = symbol_offsets(path)
    places = [(f, n) for f in lines for n in (0, 10000, *dice.sample(range(9999), 50))]
    dice.shuffle(places)
    answer = ask(path, [starts[f] + n for f, n in places], mib=64)
    assert int(answer.notes["peak_kib"]) < 14 << 10
    expected = [[(f, f"/{f}.c", lines[f][n])] for f, n in places]
    assert [name.frames for name in answer.names] == expected


def test_dwarf_that_outgrows_the_memory_costs_only_inlines_and_lines(tmp_path):
    path = tmp_path / "long"
    run("gcc", "-g", "-o", path, write_unit(tmp_path, "main", range(1, 200000)))
    main = symbol_offsets(path)["main"]
    assert ask(path, [main + 9], mib=64).names[0].frames[0].line == 10
    for mib in (2, 8):
        answer = ask(path, [main + 9] * 200, mib=mib)
        assert answer.names[-1] == (main, [("main", "", 0)])
        assert "no inlines or lines" in answer.notes["remark"]


def test_discarded_code_lends_no_lines(tmp_path):
    source = tmp_path / "dead.c"
    dead = "volatile int sink;\nvoid dead(void) {\n" + "sink++;\n" * 1000 + "}\n"
    source.write_text(dead + "int main(void) { return sink++ + sink++; }\n")
    path = tmp_path / "dead"
    run("gcc", "-g", "-ffunction-sections", "-Wl,--gc-sections", "-o", path, source)
    main = symbol_offsets(path)["main"]
    frames = {name.frames[0] for name in ask(path, range(main, main + 32)).names}
    assert frames <= {("main", "", 0), ("main", str(source), 1004)}


def test_go_needs_no_room_for_its_dwarf(tmp_path):
    source = tmp_path / "main.go"
    source.write_text('package main; import "fmt"\nfunc main() { fmt.Println() }\n')
    path = tmp_path / "go"
    run("env", f"GOCACHE={tmp_path}/cache", "go", "build", "-o", path, source)
    main = symbol_offsets(path)["main.main"]
    answer = ask(path, [main], mib=1)
    assert answer.names == [(main, [("main.main", str(source), 2)])]
    assert "remark" not in answer.notes
