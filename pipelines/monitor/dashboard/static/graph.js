/** @import {LiveNode} from "./model.js" */

import { byId, html, svg, update } from "./dom.js";
import * as format from "./format.js";
import { layOut, nodeHeight } from "./layout.js";
import { parseOutput } from "./model.js";

/** The share of the time from which a meter calls for attention. */
const strained = 0.8;

/**
 * @param {string} name
 * @param {number} share
 * @param {string} tone
 */
function meter(name, share, tone = share < strained ? "accent" : "warn") {
  const fill = html("div", `fill ${tone}`);
  fill.style.width = format.percent(share);
  return html("div", "meter", html("span", "", name), html("span", "", format.percent(share)), html("div", "track", fill));
}

/** @param {LiveNode} node */
function note(node) {
  if (node.fault) return html("div", "note bad", "failing, retrying");
  if (node.rejected_records) return html("div", "note warn", `${format.count(node.rejected_records)} rejected`);
  if (node.lag_seconds !== undefined) return html("div", "note", `lag ${format.duration(node.lag_seconds)}`);
  if (node.role === "sink") return html("div", "note", `${format.count(node.received_records)} written`);
  return html("div", "note", `${format.count(node.emitted_records)} ${node.role === "source" ? "read" : "emitted"}`);
}

/** @param {LiveNode} node */
function cardContent(node) {
  const kind = `${node.type} ${node.role}${node.subtasks > 1 ? ` ×${node.subtasks}` : ""}`;
  const parts = [html("div", "", html("strong", "", node.id)), html("small", "", kind), note(node)];
  // The total is an estimate, and a copy that still runs is not complete.
  if (node.copy)
    parts.push(
      meter(`copy of ${format.count(node.copy.estimated_rows)}`, Math.min(node.copy.copied_rows / node.copy.estimated_rows, 0.99), "good"),
    );
  if (node.role !== "source") parts.push(meter("busy", node.rates.busy));
  if (node.role !== "sink") parts.push(meter("backpressure", node.rates.backpressure));
  return parts;
}

/** @param {LiveNode} node */
function details(node) {
  const counts = { received: node.received_records, emitted: node.emitted_records, rejected: node.rejected_records, ...node.events };
  return [node.id, ...Object.entries(counts).map(([name, n]) => `${name}: ${format.count(n)}`), node.fault ?? ""].join("\n").trim();
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, number>} pixels
 */
function place(element, pixels) {
  for (const [property, n] of Object.entries(pixels)) element.style.setProperty(property, `${n}px`);
  return element;
}

/** The drawing of the pipeline. Its elements last until the shape changes, so a click or the focus is not lost to an update. */
export class Graph {
  #element = byId("graph");
  #shape = "";
  /** @type {Map<string, HTMLElement>} */
  #cards = new Map();
  /** @type {{output: string, wire: SVGElement, button: HTMLElement}[]} */
  #edges = [];
  #onChoose;

  /** @param {(output: string) => void} onChoose */
  constructor(onChoose) {
    this.#onChoose = onChoose;
  }

  /** @param {LiveNode[]} nodes */
  show(nodes) {
    const padding = 8;
    const room = (this.#element.parentElement?.clientWidth ?? 0) - padding;
    const shape = JSON.stringify([room, nodes.map((node) => [node.id, node.inputs])]);
    if (shape !== this.#shape) this.#build(nodes, room);
    this.#shape = shape;

    for (const node of nodes) {
      const card = this.#cards.get(node.id);
      if (!card) continue;
      card.classList.toggle("failing", node.fault !== undefined);
      card.title = details(node);
      update(card, cardContent(node));
    }
    for (const { output, wire, button } of this.#edges) {
      const { id, errors } = parseOutput(output);
      const rate = nodes.find((node) => node.id === id)?.rates[errors ? "rejected" : "emitted"] ?? 0;
      wire.classList.toggle("flowing", rate > 0);
      button.textContent = format.rate(rate);
    }
  }

  /** @param {string | undefined} tapped */
  markTapped(tapped) {
    for (const { output, button } of this.#edges) button.ariaPressed = String(output === tapped);
  }

  /**
   * @param {LiveNode[]} nodes
   * @param {number} room
   */
  #build(nodes, room) {
    const { width, height, nodeWidth, corners, edges } = layOut(nodes, room);
    this.#cards = new Map(
      [...corners].map(([id, { x, y }]) => [id, place(html("div", "node"), { left: x, top: y, width: nodeWidth, height: nodeHeight })]),
    );
    this.#edges = edges.map(({ output, path, label }) => {
      const button = place(html("button", "rate"), { left: label.x, top: label.y });
      button.title = `Tap ${output}`;
      button.addEventListener("click", () => this.#onChoose(output));
      return { output, button, wire: svg("path", { class: parseOutput(output).errors ? "wire errors" : "wire", d: path }) };
    });
    const wires = svg(
      "svg",
      { class: "wires", width: String(width), height: String(height), "aria-hidden": "true" },
      ...this.#edges.map((edge) => edge.wire),
    );
    place(this.#element, { width, height }).replaceChildren(wires, ...this.#cards.values(), ...this.#edges.map((edge) => edge.button));
  }
}
