// The heat map. Time runs down each column, and then on to the next.

const HEAT_ROWS = 50;
const HEAT_ROW_HEIGHT = 2;
const HEAT_AXIS = 16;
const LEAST_COLUMN_WIDTH = 3;

class Heat extends Panel {
  /** @param {Recording} data @param {(period: Period) => void} select */
  constructor(data, select) {
    super("heat");
    this.data = data;
    this.select = select;
    this.shown = this.selected = data.range;
    /** @type {number[]} The rows of the spans that count. */
    this.states = [];
    this.cells = new Float64Array(0);
    /** For each cell, whether it lies in a gap. */
    this.missing = new Uint8Array(0);
    this.start = this.cell = this.anchor = this.cursor = 0;
    this.listen();
  }

  listen() {
    this.onDrag((from, to, done) => this.pick(this.cellAt(from), this.cellAt(to), done),
      (event) => this.describe(this.cellAt(event)));
    /** @type {(by: number) => (event: KeyboardEvent) => void} */
    const move = (by) => ({shiftKey}) => {
      const cursor = clamp(this.cursor + by, 0, this.cells.length - 1);
      this.pick(shiftKey ? this.anchor : cursor, cursor, true);
    };
    byId("busiest").onclick = () => this.pickBusiest();
    byId("magnify").onclick = () => this.zoom(this.selected);
    byId("whole").onclick = () => this.reset();
    this.onKeys({
      ArrowUp: move(-1),
      ArrowDown: move(1),
      ArrowLeft: move(-HEAT_ROWS),
      ArrowRight: move(HEAT_ROWS),
      Enter: () => this.zoom(this.selected),
      Escape: () => this.reset(),
    });
  }

  reset() {
    this.zoom(this.data.range);
    this.select(this.data.range);
  }

  /** @param {Period} period */
  zoom(period) {
    this.shown = period;
    this.count();
    this.anchor = this.cursor = Math.floor((period.since - this.start) / this.cell);
    this.draw();
  }

  /** A cell holds a sample's period at least, or a busy thread would show as stripes. */
  count() {
    const spans = this.data.heat || this.data.stacks;
    const {since, until} = this.shown;
    const leastCell = Math.max(0.95 * this.data.period, spans.tick, Math.min(10 * MS, (until - since) / 500), MS);
    const column = roundStep(Math.max(leastCell * HEAT_ROWS, (until - since) * LEAST_COLUMN_WIDTH / this.width));
    this.cell = column / HEAT_ROWS;
    this.start = Math.floor(since / column) * column;
    this.cells = new Float64Array(HEAT_ROWS * Math.max(1, Math.ceil((until - this.start) / column)));
    const whole = {since: this.start, until: this.timeOf(this.cells.length)};
    eachSpan(spans, whole, (from, to, amount, state) => {
      if (this.states.includes(state))
        spread(this.cells, (from - this.start) / this.cell, (to - this.start) / this.cell, amount);
    });
    this.missing = new Uint8Array(this.cells.length);
    const place = (/** @type {number} */ time) => Math.max(0, (time - this.start) / this.cell);
    for (const gap of this.data.gaps) this.missing.fill(1, Math.ceil(place(gap.since)), Math.floor(place(gap.until)));
    byId("heat-scale").textContent = `${duration(column)} a column, ${duration(this.cell)} a cell`;
  }

  /** @param {number} cell */
  timeOf(cell) {
    return this.start + cell * this.cell;
  }

  get columnWidth() {
    return this.width * HEAT_ROWS / this.cells.length;
  }

  /** @param {MouseEvent} event */
  cellAt(event) {
    const {x, y} = this.place(event);
    const column = Math.floor(clamp(x, 0, this.width - 1) / this.columnWidth);
    return column * HEAT_ROWS + clamp(Math.floor(y / HEAT_ROW_HEIGHT), 0, HEAT_ROWS - 1);
  }

  /** @param {number} cell */
  describe(cell) {
    const time = clock(this.data.origin, this.timeOf(cell), this.cell);
    const unknown = this.missing[cell] && !this.cells[cell];
    this.say(`${time}: ${unknown ? "no data" : `${duration(this.cells[cell])} in ${duration(this.cell)}`}`);
  }

  /** @param {number} anchor @param {number} cursor @param {boolean} done */
  pick(anchor, cursor, done) {
    [this.anchor, this.cursor] = [anchor, cursor];
    this.selected = {
      since: this.timeOf(Math.min(anchor, cursor)),
      until: this.timeOf(Math.max(anchor, cursor) + 1),
    };
    this.describe(cursor);
    if (done) this.select(this.selected);
    else this.draw();
  }

  /** The hottest cell, and its neighbours for as long as they stand out from the mean. */
  pickBusiest() {
    const {cells} = this;
    const hottest = cells.reduce((best, value, cell) => (value > cells[best] ? cell : best), 0);
    const mean = cells.reduce((sum, value) => sum + value, 0) / cells.length;
    const least = mean + (cells[hottest] - mean) / 10;
    let [first, last] = [hottest, hottest];
    while (cells[first - 1] > least) first--;
    while (cells[last + 1] > least) last++;
    this.pick(first, last, true);
  }

  draw() {
    const height = HEAT_ROWS * HEAT_ROW_HEIGHT;
    const pen = this.clear(height + HEAT_AXIS);
    const most = this.cells.reduce((a, b) => Math.max(a, b), 1);
    const {range} = this.data;
    const [empty, gap, width, dark] = [themed("page"), themed("busy"), this.columnWidth, isDark()];
    this.cells.forEach((value, cell) => {
      if (this.timeOf(cell + 1) <= range.since || this.timeOf(cell) >= range.until) return;
      const heat = value / most;
      const light = dark ? 16 + 48 * heat : 93 - 48 * heat;
      const blank = this.missing[cell] ? gap : empty;
      pen.fillStyle = value ? `hsl(${dark ? 8 + 30 * heat : 42 - 36 * heat} 82% ${light}%)` : blank;
      const column = Math.floor(cell / HEAT_ROWS);
      const x = Math.round(column * width);
      const y = cell % HEAT_ROWS * HEAT_ROW_HEIGHT;
      pen.fillRect(x, y, Math.round((column + 1) * width) - x - Number(width > 8), HEAT_ROW_HEIGHT);
    });
    pen.fillStyle = themed("faint");
    const every = Math.ceil(110 / width);
    for (let column = 0; column * width < this.width - 80; column += every) {
      const text = clock(this.data.origin, this.timeOf(column * HEAT_ROWS), this.cell * HEAT_ROWS);
      pen.fillRect(Math.round(column * width), height, 1, 5);
      pen.fillText(text, column * width + 3, height + 10);
    }
    if (this.selected !== range) this.drawSelection();
    else this.ringBurst(most);
  }

  /** In a long range a burst is only a few pixels.
   * @param {number} most */
  ringBurst(most) {
    const used = this.cells.filter(Boolean);
    const rivals = used.filter((value) => value > 0.7 * most).length;
    if (!used.length || rivals > 5 || most < 3 * used.reduce((sum, value) => sum + value) / used.length) return;
    const cell = this.cells.indexOf(most);
    const x = (Math.floor(cell / HEAT_ROWS) + 0.5) * this.columnWidth;
    this.pen.strokeStyle = themed("ink");
    this.pen.beginPath();
    this.pen.ellipse(x, (cell % HEAT_ROWS + 0.5) * HEAT_ROW_HEIGHT, 7 + this.columnWidth / 2, 9, 0, 0, 2 * Math.PI);
    this.pen.stroke();
  }

  drawSelection() {
    const from = Math.max(0, (this.selected.since - this.start) / this.cell);
    const to = Math.min(this.cells.length, (this.selected.until - this.start) / this.cell);
    const {pen, columnWidth} = this;
    pen.fillStyle = pen.strokeStyle = themed("accent");
    for (let column = Math.floor(from / HEAT_ROWS); column * HEAT_ROWS < to; column++) {
      const top = Math.max(from - column * HEAT_ROWS, 0) * HEAT_ROW_HEIGHT;
      const bottom = Math.min(to - column * HEAT_ROWS, HEAT_ROWS) * HEAT_ROW_HEIGHT;
      pen.globalAlpha = 0.2;
      pen.fillRect(column * columnWidth, top, columnWidth, bottom - top);
      pen.globalAlpha = 1;
      if (to - from < HEAT_ROWS || columnWidth > 8) {
        pen.lineWidth = 2;
        pen.strokeRect(column * columnWidth, top - 1, columnWidth, bottom - top + 2);
      }
    }
  }
}
