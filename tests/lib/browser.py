"""Drives an HTML report in headless Chromium."""
import os
import shutil
import time
from importlib import import_module
from pathlib import Path
from typing import Any

# Selenium is only partly annotated.
webdriver = import_module("selenium.webdriver")

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update --disable-dev-shm-usage
--window-size=1280,1200""".split() + [
    "--host-resolver-rules=MAP * ~NOTFOUND"
]
# Calls back once what the page has drawn so far is on the screen.
PAINTED = "requestAnimationFrame(() => setTimeout(arguments[0]))"


class Browser:
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or "chromium"
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
        self.driver: Any = webdriver.Chrome(service=service, options=options)
        self.driver.implicitly_wait(20)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *exception: Any) -> None:
        self.driver.quit()

    def find(self, selector: str) -> Any:
        return self.driver.find_element("css selector", selector)

    def text(self, selector: str) -> str:
        return str(self.find(selector).get_property("textContent"))

    def open(self, path: Path) -> float:
        """Returns the seconds until it was drawn."""
        start = time.monotonic()
        self.driver.get(path.resolve().as_uri())
        state = self.find("body[data-state]").get_attribute("data-state")
        assert state == "ready", self.text("#covered")
        self.driver.execute_async_script(PAINTED)
        return time.monotonic() - start

    def press(self, label: str) -> None:
        self.driver.find_element("xpath", f"//button[.='{label}']").click()

    def point(self, selector: str, across: float, y: int) -> Any:
        """Actions that start at a fraction of an element's width, y pixels down."""
        target = self.find(selector)
        self.driver.execute_script("arguments[0].scrollIntoView()", target)
        x, y = (across - 0.5) * target.size["width"], y - target.size["height"] // 2
        actions = webdriver.ActionChains(self.driver, duration=0)
        return actions.move_to_element_with_offset(target, int(x), y)

    def complaints(self) -> list[str]:
        """Script errors and breaches of the page's policy, since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
