"""python_shapes.py SECONDS SHAPE...: spends that long in each shape of Python stack.

Each stack is printed as the interpreter itself sees it, as a line of JSON.
"""
# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs
import json
import os
import sys
import threading
import time
import zlib

SECONDS = float(sys.argv[1])


def report(frame):
    stack = []
    while frame:
        code = frame.f_code
        stack.insert(0, (code.co_qualname, code.co_filename, frame.f_lineno))
        frame = frame.f_back
    os.write(1, json.dumps(stack).encode() + b"\n")


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def leaf(*_, work=spin, seconds=SECONDS):
    report(sys._getframe(1))
    work(seconds)
    return 0


def recursion(depth=900):
    return recursion(depth - 1) if depth else leaf()


def generators():
    def inner():
        yield leaf()

    def outer():
        yield from inner()

    list(outer())


def thrown():
    def inner():
        try:
            yield
        except KeyError:
            yield leaf()

    def outer():
        yield from inner()

    generator = outer()
    next(generator)
    generator.throw(KeyError())


def coroutines():
    import asyncio

    async def inner():
        await asyncio.sleep(0)
        leaf()

    async def outer():
        await inner()

    asyncio.run(outer())


def classes():
    class Body:
        leaf()

        def __init__(self, wanted):
            if wanted:
                leaf()

    for turn in range(100):
        Body(turn == 99)


def callbacks():
    def key(_):
        return sum(map(lambda _: leaf(), [0]))

    sorted([0], key=key)


def unicode():
    for name in "größe", "函数", "𠀀":
        source = f"def {name}(): leaf()\n{name}()"
        exec(compile(source, f"/{name}.py", "exec"), {"leaf": leaf})


def compress(seconds):
    data, end = os.urandom(1 << 16), time.thread_time() + seconds
    while time.thread_time() < end:
        zlib.compress(data)


def threads():
    def with_gil():
        leaf()

    def without_gil():
        leaf(work=compress)

    started = [threading.Thread(target=target) for target in (with_gil, without_gil)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def forked():
    if not os.fork():
        leaf()
        os._exit(0)
    os.wait()


def churn():
    """Each function has the addresses of the last, and another name or line."""
    for turn in range(20):
        name = f"made{turn // 2}"
        source = f"def {name}():{chr(10) * (turn + 1)} leaf(seconds={SECONDS / 10})"
        names = {"leaf": leaf}
        exec(source, names)
        names[name]()
        names.clear()


def woken():
    def sleeper():
        leaf(work=lambda _: lock.acquire())

    lock = threading.Lock()
    lock.acquire()
    thread = threading.Thread(target=sleeper)
    thread.start()
    time.sleep(0.2)
    leaf(work=lambda _: lock.release())
    thread.join()


def stuck():
    thread = threading.Thread(target=lambda: leaf(work=lambda _: os.read(0, 1)))
    thread.start()
    thread.join()


def too_deep():
    sys.setrecursionlimit(3000)
    recursion(2000)


for shape in sys.argv[2:]:
    globals()[shape]()
