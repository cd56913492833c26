// Timelines of the CPUs, and of the threads that ran or waited most in the selection.

const LANE_HEIGHT = 16;
const LANE_LABEL = 170;
const LANE_AXIS = 18;
const MOST_THREADS = 60;
// With more wakeups than this, lines from the wakers would hide the lanes.
const MOST_LINKS = 300;
const STATES = ["running", "waiting", "blocked"];

/**
 * @typedef {object} Lane
 * @property {string} label
 * @property {Float64Array[]} time By state, then by pixel.
 * @property {Uint32Array} who By pixel: the thread that had a CPU longest, or the last waker.
 * @property {Float64Array} marks By pixel: how long that was, or the number of wakeups.
 * @property {number} task 0 for a CPU.
 */

/** @param {{name: string}} task */
function taskColour({name}) {
  return `hsl(${40 + 290 * hashOf(name)} 50% ${isDark() ? 52 : 62}%)`;
}

class Lanes extends Panel {
  /** @param {Recording} data @param {(period: Period) => void} select */
  constructor(data, select) {
    super("lanes");
    this.data = data;
    this.select = select;
    this.period = data.range;
    /** @type {Lane[]} */
    this.lanes = [];
    /** @type {number[][]} A pixel, and the lanes of the waker and the woken. */
    this.links = [];
    this.cursor = {x: 0, lane: 0};
    byId("lanes-legend").append(
      ...STATES.map((name) => legendEntry(name, name)), legendEntry("ink", "woken"), legendEntry("busy", "CPU busy"));
    this.listen();
  }

  listen() {
    /** @type {(event: MouseEvent) => number} */
    const pixelAt = (event) => clamp(Math.floor(this.place(event).x - LANE_LABEL), 0, this.pixels - 1);
    this.onDrag((start, end, done) => {
      const [from, to] = [pixelAt(start), pixelAt(end)].sort((a, b) => a - b);
      this.draw();
      if (!done) this.shade(from, to - from);
      else if (to - from > 2) this.select({since: this.timeOf(from), until: this.timeOf(to + 1)});
    }, (event) => this.describe(pixelAt(event), Math.floor((this.place(event).y - LANE_AXIS) / LANE_HEIGHT)));
    this.canvas.onfocus = this.canvas.onblur = () => this.draw();
    this.onKeys({
      ArrowLeft: ({shiftKey}) => this.move(shiftKey ? -1 : -20, 0),
      ArrowRight: ({shiftKey}) => this.move(shiftKey ? 1 : 20, 0),
      ArrowUp: () => this.move(0, -1),
      ArrowDown: () => this.move(0, 1),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      Escape: () => this.select(this.data.range),
    });
  }

  get pixels() {
    return this.width - LANE_LABEL;
  }

  get step() {
    return (this.period.until - this.period.since) / this.pixels;
  }

  /** @param {number} x */
  timeOf(x) {
    return this.period.since + x * this.step;
  }

  /** @param {number} across @param {number} down */
  move(across, down) {
    const x = clamp(this.cursor.x + across, 0, this.pixels - 1);
    this.cursor = {x, lane: clamp(this.cursor.lane + down, 0, this.lanes.length - 1)};
    this.draw();
    this.describe(x, this.cursor.lane);
    this.reveal(this.cursor.lane * LANE_HEIGHT, LANE_AXIS + LANE_HEIGHT);
  }

  /** Around the cursor.
   * @param {number} factor */
  zoom(factor) {
    const {x} = this.cursor;
    this.select({since: this.timeOf(x - x * factor), until: this.timeOf(x + (this.pixels - x) * factor)});
  }

  /** @param {number} number */
  taskName(number) {
    const task = this.data.tasks[number];
    return task ? `${task.name} ${task.tid}` : "";
  }

  /** @param {string} label @param {number} task @returns {Lane} */
  newLane(label, task) {
    const bins = () => new Float64Array(this.pixels);
    return {label, task, time: STATES.map(bins), marks: bins(), who: new Uint32Array(this.pixels)};
  }

  /** The numbers of the threads in the period, the busiest first. */
  busiest() {
    const busy = new Float64Array(this.data.tasks.length);
    eachSpan(this.data.threads, this.period, (since, until, amount, task, state) => {
      busy[task] += STATES[state] === "blocked" ? 1e-9 : amount;
    });
    return [...busy.keys()].filter((task) => busy[task]).sort((a, b) => busy[b] - busy[a]);
  }

  /** @param {Period} period */
  show(period) {
    const {data} = this;
    this.period = period;
    const {step} = this;
    const pixel = (/** @type {number} */ time) => (time - period.since) / step;
    const hosts = new Set(data.cpu_names.map((name) => name.replace(/ CPU \d+$/, "")));
    const cpus = data.cpu_names.map(
      (name) => this.newLane(hosts.size > 1 ? name : name.replace(/.* CPU/, "CPU"), 0));
    const tasks = this.busiest();
    const shown = tasks.slice(0, MOST_THREADS);
    const laneOf = new Map(shown.map((task, i) => [task, cpus.length + i]));
    this.lanes = [...cpus, ...shown.map((task) => this.newLane(this.taskName(task), task))];

    eachSpan(data.cpus, period, (since, until, amount, row, task) => {
      const {time, marks, who} = cpus[row - 1];
      spread(time[0], pixel(since), pixel(until), amount);
      for (let x = Math.floor(pixel(since)); x < pixel(until); x++) {
        const part = (Math.min(x + 1, pixel(until)) - Math.max(x, pixel(since))) * amount / (until - since);
        if (part > marks[x]) [marks[x], who[x]] = [part, task];
      }
    });
    eachSpan(data.threads, period, (since, until, amount, task, state) => {
      const lane = laneOf.get(task);
      if (lane !== undefined) spread(this.lanes[lane].time[state], pixel(since), pixel(until), amount);
    });
    this.links = [];
    eachSpan(data.wakeups, period, (since, until, count, task, waker) => {
      const [from, to, x] = [laneOf.get(waker), laneOf.get(task), Math.floor(pixel(since))];
      if (to === undefined) return;
      this.lanes[to].marks[x] += count;
      this.lanes[to].who[x] = waker;
      if (from !== undefined && this.links.length <= MOST_LINKS) this.links.push([x, from, to]);
    });
    const cut = tasks.length > shown.length ? `; the busiest ${shown.length} of ${tasks.length} threads` : "";
    byId("lanes-source").textContent = this.source() + cut;
    this.draw();
  }

  source() {
    const {since, until} = this.period;
    const traced = this.data.traced.reduce(
      (sum, part) => sum + Math.max(0, Math.min(until, part.until) - Math.max(since, part.since)), 0);
    const tick = Math.max(this.data.threads.tick, this.data.cpus.tick);
    const events = `from scheduler events${tick ? `, summed by ${duration(tick)}` : ""}`;
    const totals = `from totals by ${duration(Math.max(tick, SECOND))}, with the wakeups of long waits`;
    if (!traced) return `no scheduler events were kept: ${totals}`;
    return traced > 0.99 * (until - since) ? events : `${events} where underlined; else ${totals}`;
  }

  /** @param {number} x @param {number} index */
  describe(x, index) {
    const lane = this.lanes[index];
    if (!lane) return;
    const parts = lane.time.map((bins, state) => bins[x] ? `${STATES[state]} ${percent(bins[x], this.step, 0)}` : "");
    const who = this.taskName(lane.who[x]);
    const traced = this.data.traced.some(({since, until}) => since < this.timeOf(x + 1) && this.timeOf(x) < until);
    // An event does not tell a thread from an interrupt that came while it ran.
    const waker = who && (traced ? ` from the CPU of ${who}` : ` by ${who}`);
    if (!lane.task) parts.push(who);
    else if (lane.marks[x]) parts.push(`woken ${Math.ceil(lane.marks[x])}×${waker}`);
    const time = clock(this.data.origin, this.timeOf(x), this.step);
    this.say([`${lane.label} at ${time}`, ...parts].filter(Boolean).join(", "));
  }

  /** @param {number} x @param {number} width */
  shade(x, width) {
    this.pen.globalAlpha = 0.25;
    this.pen.fillStyle = themed("accent");
    this.pen.fillRect(LANE_LABEL + x, 0, width, this.canvas.height);
    this.pen.globalAlpha = 1;
  }

  drawAxis() {
    const {pen, period, step} = this;
    const every = roundStep(130 * step);
    pen.fillStyle = themed("faint");
    for (let time = Math.ceil(period.since / every) * every; time < period.until; time += every) {
      const x = Math.round(LANE_LABEL + (time - period.since) / step);
      pen.fillRect(x, 2, 1, LANE_AXIS - 4);
      if (x < this.width - 90) pen.fillText(clock(this.data.origin, time, every), x + 4, 8);
    }
    pen.fillStyle = themed("accent");
    for (const {since, until} of this.data.traced) {
      const [from, to] = [since, until].map((time) => clamp((time - period.since) / step, 0, this.pixels));
      if (to > from) pen.fillRect(LANE_LABEL + from, LANE_AXIS - 3, Math.max(to - from, 1), 2);
    }
  }

  /** @param {Lane} lane @param {number} top */
  drawLane(lane, top) {
    const {pen, step, pixels} = this;
    const [ink, ...colours] = ["ink", ...(lane.task ? STATES : ["busy"])].map(themed);
    const height = LANE_HEIGHT - 3;
    pen.fillStyle = themed("page");
    pen.fillRect(LANE_LABEL, top, pixels, height);
    const own = this.data.tasks[lane.task];
    if (own && this.data.traced.length) {
      pen.fillStyle = taskColour(own);
      pen.fillRect(LANE_LABEL - 8, top, 5, height);
    }
    pen.fillStyle = ink;
    this.label(lane.label, 0, top + height / 2 + 1, LANE_LABEL - 12);
    const crowded = lane.marks.filter(Boolean).length > pixels / 8;
    for (let x = 0; x < pixels; x++) {
      const task = !lane.task && this.data.tasks[lane.who[x]];
      let y = top + height;
      lane.time.forEach((bins, state) => {
        if (!bins[x]) return;
        const part = Math.min(height * bins[x] / step, y - top);
        pen.fillStyle = task ? taskColour(task) : colours[state];
        pen.fillRect(LANE_LABEL + x, y -= part, 1, part);
      });
      pen.fillStyle = ink;
      if (lane.task && lane.marks[x]) pen.fillRect(LANE_LABEL + x, top, 1, crowded ? 1 : 5);
    }
  }

  draw() {
    const pen = this.clear(LANE_AXIS + this.lanes.length * LANE_HEIGHT);
    const top = (/** @type {number} */ lane) => LANE_AXIS + lane * LANE_HEIGHT;
    this.drawAxis();
    this.lanes.forEach((lane, index) => this.drawLane(lane, top(index)));
    pen.fillStyle = pen.strokeStyle = themed("ink");
    pen.globalAlpha = 0.35;
    for (const [x, from, to] of this.links.length > MOST_LINKS ? [] : this.links)
      pen.fillRect(LANE_LABEL + x, top(from) + LANE_HEIGHT / 2, 1, top(to) - top(from) - LANE_HEIGHT / 2);
    pen.globalAlpha = 1;
    if (this.canvas.matches(":focus-visible"))
      pen.strokeRect(LANE_LABEL + this.cursor.x - 1.5, top(this.cursor.lane) - 1.5, 4, LANE_HEIGHT);
  }
}
