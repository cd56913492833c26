// What the panels share. Names reach the page only as text nodes, or drawn on a canvas.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {...(Node | string)} children */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @param {string[]} headings @param {string[][]} rows @param {string[]} classes */
function table(headings, rows, classes = []) {
  const lines = rows.map((cells) => element("tr", ...cells.map((text) => element("td", text))));
  classes.forEach((name, i) => lines[i].classList.add(name));
  return element("table", element("tr", ...headings.map((text) => element("th", text))), ...lines);
}

/** @param {string} colour @param {string} text */
function legendEntry(colour, text) {
  const swatch = element("i");
  swatch.style.background = `var(--${colour})`;
  return element("span", swatch, text);
}

function isDark() {
  return document.documentElement.classList.contains("dark");
}

/** @param {string} name */
function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {string} text A number from 0 up to 1 that depends on it alone. */
function hashOf(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1);
  return (hash >>> 8) / 2 ** 24;
}

/** @param {number} value @param {number} least @param {number} most */
function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

/** A canvas as wide as its place, with a line of text about what is pointed at. */
class Panel {
  /** @param {string} id */
  constructor(id) {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId(id));
    this.status = byId(`${id}-status`);
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.canvas.addEventListener("pointerleave", () => this.say(""));
  }

  get width() {
    return Math.max(this.canvas.clientWidth, 320);
  }

  /** @param {string} text */
  say(text) {
    this.status.textContent = text;
  }

  /** @param {number} height */
  clear(height) {
    this.canvas.style.height = `${height}px`;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
    return this.pen;
  }

  /** Draws as much of a text as fits.
   * @param {string} text @param {number} x @param {number} y @param {number} room */
  label(text, x, y, room) {
    let shown = text;
    for (let width; shown.length > 2 && (width = this.pen.measureText(shown).width) > room;)
      shown = text.slice(0, Math.max(0, Math.floor(shown.length * room / width) - 1)) + "…";
    if (shown === text || shown.length > 2) this.pen.fillText(shown, x, y);
  }

  /** Scrolls a part of the canvas into sight.
   * @param {number} y @param {number} height */
  reveal(y, height) {
    const box = /** @type {HTMLElement} */ (this.canvas.parentElement);
    box.scrollTop = clamp(box.scrollTop, y + height - box.clientHeight, y);
  }

  /** @param {Record<string, (event: KeyboardEvent) => void>} actions By key. */
  onKeys(actions) {
    this.canvas.addEventListener("keydown", (event) => {
      if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions[event.key](event);
    });
  }

  /** @param {(from: PointerEvent, to: PointerEvent, done: boolean) => void} drag
   * @param {(at: PointerEvent) => void} hover */
  onDrag(drag, hover) {
    /** @type {?PointerEvent} */
    let start = null;
    this.canvas.onpointerdown = (event) => {
      if (event.button) return;
      this.canvas.setPointerCapture(event.pointerId);
      start = event;
    };
    this.canvas.onpointermove = (event) => start ? drag(start, event, false) : hover(event);
    this.canvas.onpointercancel = () => (start = null);
    this.canvas.onpointerup = (event) => {
      if (start) drag(start, event, true);
      start = null;
    };
  }

  /** @param {MouseEvent} event */
  place(event) {
    const box = this.canvas.getBoundingClientRect();
    return {x: event.clientX - box.left, y: event.clientY - box.top};
  }
}
