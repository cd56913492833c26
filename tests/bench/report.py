"""How fast an HTML report of 100,000 distinct stacks is written, opens and zooms.

Usage: report.py [RUNS]
"""
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from browser import Browser
from harness import FIXTURES, PROFCTL, run
from tables import print_table

# Clicks in an element, y pixels down, and gives the time until the result is drawn.
TIMED_CLICK = """
const [target, y, done] = arguments, box = target.getBoundingClientRect();
const start = performance.now();
target.dispatchEvent(
    new MouseEvent("click", {clientX: box.left + 9, clientY: box.top + y}));
requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
"""
CLICKS = {
    "zoom in": ("#flame", 40),
    "zoom out": ("#flame", 5),
    "invert": ("#invert", 5),
}


def measure(browser: Browser, home: Path) -> dict[str, float]:
    start = time.monotonic()
    run(PROFCTL, "snapshot", "--from", "many.rec", "-o", "many.html", cwd=home)
    times = {"write": 1000 * (time.monotonic() - start)}
    times["open"] = 1000 * browser.open(home / "many.html")
    for name, (selector, y) in CLICKS.items():
        target = browser.find(selector)
        times[name] = browser.driver.execute_async_script(TIMED_CLICK, target, y)
    return times


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    with tempfile.TemporaryDirectory() as home, Browser() as browser:
        run(FIXTURES / "report_scenes", cwd=home)
        runs = [measure(browser, Path(home)) for _ in range(count)]
        size = Path(home, "many.html").stat().st_size / 2**20
    series = {name: [times[name] for times in runs] for name in runs[0]}
    rows = [
        [name, f"{median(ms):.0f}", f"{max(ms):.0f}"] for name, ms in series.items()
    ]
    title = f"A report of 100,000 stacks ({size:.1f} MiB), in ms"
    print_table(title, ["", "median", "worst"], rows)


if __name__ == "__main__":
    main()
