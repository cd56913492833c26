// The flame graph, with its root at the top.

const FRAME_HEIGHT = 17;
const LEAST_FRAME_WIDTH = 1;
// A canvas cannot be arbitrarily tall. Zooming shows what lies beyond.
const MOST_ANCESTORS = 12;
const MOST_ROWS = 300;

/** @typedef {{frame: Frame, x: number, width: number, row: number}} Box */

/** By the kind of code.
 * @param {string} name */
function frameColour(name) {
  const shade = hashOf(name);
  const light = (isDark() ? 30 : 72) + 9 * shade;
  if (name.endsWith("_[k]")) return `hsl(${205 + 15 * shade} 55% ${light + 2}%)`;
  if (name.endsWith("_[j]")) return `hsl(${120 + 30 * shade} 40% ${light - 3}%)`;
  if (name.startsWith("[") || name === "all") return `hsl(30 12% ${light + (isDark() ? -6 : 7)}%)`;
  return `hsl(${14 + 28 * shade} ${isDark() ? 58 : 88}% ${light - 2}%)`;
}

class Flame extends Panel {
  /** @param {Tree} tree */
  constructor(tree) {
    super("flame");
    this.frames = new Frames(tree);
    this.root = this.zoomed = this.current = this.frames.root();
    /** @type {Box[][]} */
    this.rows = [];
    /** @type {?boolean[]} */
    this.matches = null;
    /** @type {(frame: Frame) => string} */
    this.colour = (frame) => frameColour(tree.names[frame.name]);
    /** @type {(frame: Frame) => string} */
    this.cost = (frame) => `${duration(frame.total)}, ${percent(frame.total, this.root.total, 2)}`;
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.listen();
  }

  listen() {
    this.canvas.onpointermove = (event) => this.describe(this.frameAt(event));
    this.canvas.onclick = (event) => this.zoom(this.frameAt(event) || this.zoomed);
    this.canvas.onfocus = this.canvas.onblur = () => this.draw();
    this.onKeys({
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      ArrowUp: () => this.moveTo(this.current.parent),
      ArrowDown: () => this.moveTo(this.widestChild()),
      Enter: () => this.zoom(this.current),
      Escape: () => this.zoom(this.root),
    });
    this.search.oninput = () => this.find();
    byId("invert").onclick = () => {
      this.frames.inverted = !this.frames.inverted;
      byId("invert").setAttribute("aria-pressed", String(this.frames.inverted));
      this.root = this.frames.root();
      this.zoom(this.root);
    };
  }

  /** Keeps the zoom, as far as its frames still have weight.
   * @param {Float64Array} own @param {Float64Array} [other] */
  show(own, other) {
    const path = this.ancestry().slice(1);
    this.frames.weigh(own, other);
    this.zoomed = this.root = this.frames.root();
    for (const {name} of path) {
      const same = this.frames.children(this.zoomed).find((child) => child.name === name);
      if (!same) break;
      this.zoomed = same;
    }
    this.current = this.zoomed;
    byId("flame-total").textContent = duration(this.root.total);
    this.find();
  }

  find() {
    const text = this.search.value.toLowerCase();
    this.matches = text ? this.frames.names.map((name) => name.toLowerCase().includes(text)) : null;
    byId("matched").textContent =
      this.matches ? `${percent(this.frames.matched(this.matches), this.root.total)} matched` : "";
    this.draw();
  }

  /** From the root to the zoomed frame. */
  ancestry() {
    const path = [this.zoomed];
    for (let frame = this.zoomed.parent; frame; frame = frame.parent) path.push(frame);
    return path.reverse();
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.zoomed = frame;
    this.layOut();
    this.moveTo(frame);
  }

  /** @param {?Frame | undefined} frame */
  moveTo(frame) {
    if (!frame) return;
    this.current = frame;
    if (!this.currentBox()) this.zoomed = frame;
    this.draw();
    this.describe(frame);
    const box = this.currentBox();
    if (box) this.reveal(box.row * FRAME_HEIGHT, 2 * FRAME_HEIGHT);
  }

  currentBox() {
    return this.rows.flat().find((box) => box.frame === this.current);
  }

  /** @param {number} by */
  step(by) {
    const box = this.currentBox();
    const next = box && this.rows[box.row][this.rows[box.row].indexOf(box) + by];
    this.moveTo(next && next.frame);
  }

  widestChild() {
    const children = this.frames.children(this.current);
    return children.reduce((a, b) => (b.total > a.total ? b : a), children[0]);
  }

  /** @param {MouseEvent} event */
  frameAt(event) {
    const {x, y} = this.place(event);
    const row = this.rows[Math.floor(y / FRAME_HEIGHT)] || [];
    const found = row.find((box) => x >= box.x && x < box.x + box.width);
    return found && found.frame;
  }

  /** @param {Frame} [frame] */
  describe(frame) {
    this.say(frame ? `${this.frames.names[frame.name]}: ${this.cost(frame)}` : "");
  }

  /** Returns the places of the frames that are too narrow to draw one by one. */
  layOut() {
    const {names} = this.frames;
    const scale = this.width / this.zoomed.total;
    const path = [this.root, ...this.ancestry().slice(1).slice(-MOST_ANCESTORS)];
    this.rows = path.map((frame, row) => [{frame, x: 0, width: this.width, row}]);
    const crowds = [];
    for (let row = path.length; row < MOST_ROWS && this.rows[row - 1].length; row++) {
      this.rows.push([]);
      for (const box of this.rows[row - 1]) {
        const children = this.frames.children(box.frame);
        const wide = children.filter((frame) => frame.total * scale >= LEAST_FRAME_WIDTH);
        wide.sort((a, b) => this.frames.inverted ? b.total - a.total : names[a.name] < names[b.name] ? -1 : 1);
        let {x} = box;
        for (const frame of wide) {
          this.rows[row].push({frame, x, width: frame.total * scale, row});
          x += frame.total * scale;
        }
        const width = children.reduce((sum, frame) => sum + frame.total, 0) * scale - (x - box.x);
        if (width >= LEAST_FRAME_WIDTH) crowds.push({x, width, row, count: children.length - wide.length});
      }
    }
    return crowds;
  }

  draw() {
    const crowds = this.layOut();
    const pen = this.clear(this.rows.length * FRAME_HEIGHT);
    const ink = themed("ink");
    /** @type {(box: {x: number, width: number, row: number}, colour: string, text: string) => void} */
    const paint = ({x, width, row}, colour, text) => {
      pen.fillStyle = colour;
      pen.fillRect(x, row * FRAME_HEIGHT, width > 3 ? width - 1 : width, FRAME_HEIGHT - 1);
      pen.fillStyle = ink;
      if (width > 24) this.label(text, x + 3, (row + 0.5) * FRAME_HEIGHT, width - 6);
    };
    const found = `hsl(300 70% ${isDark() ? 40 : 76}%)`;
    for (const box of this.rows.flat()) {
      const {name} = box.frame;
      const text = this.root.total ? this.frames.names[name] : "No stacks in this selection";
      paint(box, name && this.matches && this.matches[name] ? found : this.colour(box.frame), text);
    }
    const grey = themed("page");
    for (const crowd of crowds) paint(crowd, grey, `${crowd.count} narrower frames`);
    const box = this.canvas.matches(":focus-visible") && this.currentBox();
    if (box) {
      pen.strokeStyle = ink;
      pen.lineWidth = 2;
      pen.strokeRect(box.x + 1, box.row * FRAME_HEIGHT + 1, box.width - 2, FRAME_HEIGHT - 3);
    }
  }
}
