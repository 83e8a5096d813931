// Places a graph in columns from left to right. An edge that skips a column gets a lane in it, so it never runs under a node.

import { parseOutput } from "./model.js";

/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {{column: number, height: number, parents: Slot[], y: number}} Slot a node or a lane; y is its middle
 * @typedef {{output: string, path: string, label: Point}} Edge
 * @typedef {{width: number, height: number, nodeWidth: number, corners: Map<string, Point>, edges: Edge[]}} Layout
 */

export const nodeHeight = 128;
const laneHeight = 16;
const rowGap = 18;
const narrowestNode = 150;
const widestNode = 200;
const narrowestGap = 92;
const widestGap = 170;

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
const clamp = (value, least, most) => Math.floor(Math.min(Math.max(value, least), most));

/**
 * Puts each slot of a column as near to its parents as the others allow.
 * @param {Slot[]} column
 */
function stack(column) {
  for (const slot of column) slot.y = slot.parents.reduce((total, parent) => total + parent.y / slot.parents.length, 0);
  column.sort((a, b) => a.y - b.y);
  let bottom = Number.NEGATIVE_INFINITY;
  let pushed = 0;
  for (const slot of column) {
    const y = Math.max(slot.y, bottom + rowGap + slot.height / 2);
    pushed += y - slot.y;
    slot.y = y;
    bottom = y + slot.height / 2;
  }
  for (const slot of column) slot.y -= pushed / column.length;
}

/**
 * @param {{id: string, inputs: string[]}[]} nodes each after its inputs
 * @param {number} room the width that needs no scrolling
 * @returns {Layout}
 */
export function layOut(nodes, room) {
  /** @type {Map<string, Slot>} */
  const slotOf = new Map();
  /** @type {Slot[]} */
  const slots = [];
  /** @type {{output: string, from: Slot, onward: Slot[]}[]} */
  const routes = [];
  for (const node of nodes) {
    const inputs = node.inputs.flatMap((output) => {
      const from = slotOf.get(parseOutput(output).id);
      return from ? [{ output, from }] : [];
    });
    /** @type {Slot} */
    const slot = { column: Math.max(0, ...inputs.map(({ from }) => from.column + 1)), height: nodeHeight, parents: [], y: 0 };
    for (const { output, from } of inputs) {
      /** @type {Slot[]} */
      const lanes = [];
      for (let column = from.column + 1; column < slot.column; column++) {
        lanes.push({ column, height: laneHeight, parents: [lanes.at(-1) ?? from], y: 0 });
      }
      slot.parents.push(lanes.at(-1) ?? from);
      slots.push(...lanes);
      routes.push({ output, from, onward: [...lanes, slot] });
    }
    slots.push(slot);
    slotOf.set(node.id, slot);
  }

  const columns = Math.max(0, ...slots.map((slot) => slot.column)) + 1;
  for (let column = 0; column < columns; column++) stack(slots.filter((slot) => slot.column === column));
  const top = Math.min(0, ...slots.map((slot) => slot.y - slot.height / 2));
  for (const slot of slots) slot.y = Math.round(slot.y - top);

  const nodeWidth = clamp((room + narrowestGap) / columns - narrowestGap, narrowestNode, widestNode);
  const gap = clamp((room - columns * nodeWidth) / Math.max(columns - 1, 1), narrowestGap, widestGap);
  /** @param {Slot} slot */
  const left = (slot) => slot.column * (nodeWidth + gap);
  return {
    width: columns * (nodeWidth + gap) - gap,
    height: Math.max(0, ...slots.map((slot) => slot.y + slot.height / 2)),
    nodeWidth,
    corners: new Map([...slotOf].map(([id, slot]) => [id, { x: left(slot), y: slot.y - nodeHeight / 2 }])),
    edges: routes.map(({ output, from, onward }) => {
      // Rejected records run lower, so that both outputs of a node can reach one reader.
      const drop = parseOutput(output).errors ? nodeHeight / 4 : 0;
      /** @param {Slot} slot */
      const port = (slot) => slot.y + (slot.height === nodeHeight ? drop : 0);
      let y = port(from);
      const label = { x: left(from) + nodeWidth + gap / 2, y: (y + port(onward[0] ?? from)) / 2 };
      let path = `M${left(from) + nodeWidth} ${y}`;
      for (const slot of onward) {
        const x = left(slot);
        path += `H${x - gap}C${x - gap / 2} ${y} ${x - gap / 2} ${port(slot)} ${x} ${port(slot)}`;
        y = port(slot);
      }
      return { output, path: `${path}m-6 -4l6 4l-6 4`, label };
    }),
  };
}
