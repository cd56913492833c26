def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    """The first column is aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    print(f"\n{title}")
    for name, *cells in header, *rows:
        print(" ", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
