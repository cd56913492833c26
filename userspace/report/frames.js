// The frames of a flame graph. They are made only when drawn, so size costs little.

/**
 * @typedef {object} Frame
 * @property {number} name
 * @property {?Frame} parent
 * @property {number} total
 * @property {number} other Its total on the other side of a comparison.
 * @property {number[]} nodes Its node; or, inverted, pairs of a node and the leaf that led there.
 * @property {Frame[]} [children]
 */

class Frames {
  /** @param {Tree} tree */
  constructor({names, nodes}) {
    const count = nodes.length / 2;
    this.names = names;
    this.parent = new Uint32Array(count);
    this.name = new Uint32Array(count);
    this.firstChild = new Uint32Array(count);
    this.nextSibling = new Uint32Array(count);
    for (let node = 1; node < count; node++) {
      const parent = node - nodes[2 * node];
      this.parent[node] = parent;
      this.name[node] = nodes[2 * node + 1];
      this.nextSibling[node] = this.firstChild[parent];
      this.firstChild[parent] = node;
    }
    this.own = this.total = this.otherOwn = this.otherTotal = new Float64Array(count);
    this.inverted = false;
  }

  /** @param {Float64Array} own By node. @param {Float64Array} [other] */
  weigh(own, other) {
    this.own = own;
    this.total = this.summed(own);
    this.otherOwn = other || own;
    this.otherTotal = other ? this.summed(other) : this.total;
  }

  /** @param {Float64Array} own */
  summed(own) {
    const total = own.slice();
    for (let node = total.length - 1; node; node--) total[this.parent[node]] += total[node];
    return total;
  }

  /** @returns {Frame} */
  root() {
    const nodes = this.inverted ? [] : [0];
    for (let node = 1; this.inverted && node < this.own.length; node++)
      if (this.own[node] || this.otherOwn[node]) nodes.push(node, node);
    return {name: 0, parent: null, total: this.total[0], other: this.otherTotal[0], nodes};
  }

  /** @param {Frame} frame */
  children(frame) {
    if (!frame.children) frame.children = this.inverted ? this.callers(frame) : this.callees(frame);
    return frame.children;
  }

  /** @param {Frame} parent */
  callees(parent) {
    const frames = [];
    for (let node = this.firstChild[parent.nodes[0]]; node; node = this.nextSibling[node]) {
      const total = this.total[node];
      if (total)
        frames.push({name: this.name[node], parent, total, other: this.otherTotal[node], nodes: [node]});
    }
    return frames;
  }

  /** @param {Frame} parent */
  callers(parent) {
    /** @type {Map<number, Frame>} */
    const byName = new Map();
    for (let i = 0; i < parent.nodes.length; i += 2) {
      const node = parent.nodes[i];
      const leaf = parent.nodes[i + 1];
      if (!node) continue;
      let frame = byName.get(this.name[node]);
      if (!frame) {
        frame = {name: this.name[node], parent, total: 0, other: 0, nodes: []};
        byName.set(frame.name, frame);
      }
      frame.total += this.own[leaf];
      frame.other += this.otherOwn[leaf];
      frame.nodes.push(this.parent[node], leaf);
    }
    return [...byName.values()].filter((frame) => frame.total);
  }

  /** The weight of the stacks that have one of these names.
   * @param {boolean[]} matches By name. */
  matched(matches) {
    const inside = new Uint8Array(this.own.length);
    let sum = 0;
    for (let node = 1; node < inside.length; node++) {
      inside[node] = inside[this.parent[node]] || Number(matches[this.name[node]]);
      sum += inside[node] * this.own[node];
    }
    return sum;
  }
}
