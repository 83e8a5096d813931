// Turns the counters of successive reports into rates, and the tasks of this process into one graph.

/** @import {NodeReport, Report} from "./api.js" */

import { secondsBetween } from "./format.js";

/**
 * @typedef {object} Rates per second; busy and backpressure are thus shares of the time
 * @property {number} received
 * @property {number} emitted
 * @property {number} bytes
 * @property {number} rejected
 * @property {number} busy
 * @property {number} backpressure
 *
 * @typedef {NodeReport & {rates: Rates}} LiveNode
 */

const errorsSuffix = ".errors";

/** @param {string} output a node's id, or that of its errors output */
export function parseOutput(output) {
  const errors = output.endsWith(errorsSuffix);
  return { id: errors ? output.slice(0, -errorsSuffix.length) : output, errors };
}

/** @param {NodeReport} node */
export const outputsOf = (node) => (node.role === "sink" ? [node.id + errorsSuffix] : [node.id, node.id + errorsSuffix]);

/** @param {Report} report */
export const localTasks = (report) => report.tasks.flatMap(({ name, status }) => (status ? [{ name, status }] : []));

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} figure
 */
export const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);

/**
 * @param {(number | undefined)[]} figures
 * @returns {number | undefined}
 */
export function largest(figures) {
  const known = figures.filter((figure) => figure !== undefined);
  return known.length ? Math.max(...known) : undefined;
}

/**
 * @param {NodeReport} node
 * @param {NodeReport | undefined} before undefined to count from zero
 * @param {number} seconds
 * @returns {Rates}
 */
function ratesOf(node, before, seconds) {
  /** @param {(node: NodeReport) => number} counter */
  const rate = (counter) => Math.max(counter(node) - (before ? counter(before) : 0), 0) / Math.max(seconds, 0.001);
  return {
    received: rate((n) => n.received_records),
    emitted: rate((n) => n.emitted_records),
    bytes: rate((n) => n.emitted_bytes),
    rejected: rate((n) => n.rejected_records),
    busy: Math.min(
      rate((n) => n.busy_seconds),
      1,
    ),
    backpressure: Math.min(
      rate((n) => n.backpressure_seconds),
      1,
    ),
  };
}

/**
 * @param {LiveNode} a
 * @param {LiveNode} b the same node in another task
 * @returns {LiveNode}
 */
function combine(a, b) {
  const copies = [a.copy, b.copy].filter((copy) => copy !== undefined);
  const events = { ...a.events };
  for (const [name, n] of Object.entries(b.events ?? {})) events[name] = (events[name] ?? 0) + n;
  return {
    ...a,
    inputs: [...new Set([...a.inputs, ...b.inputs])],
    subtasks: a.subtasks + b.subtasks,
    received_records: a.received_records + b.received_records,
    emitted_records: a.emitted_records + b.emitted_records,
    rejected_records: a.rejected_records + b.rejected_records,
    fault: a.fault ?? b.fault,
    lag_seconds: largest([a.lag_seconds, b.lag_seconds]),
    copy: copies.length
      ? { copied_rows: sum(copies, (c) => c.copied_rows), estimated_rows: sum(copies, (c) => c.estimated_rows) }
      : undefined,
    splits: [...a.splits, ...b.splits],
    events,
    rates: {
      received: a.rates.received + b.rates.received,
      emitted: a.rates.emitted + b.rates.emitted,
      bytes: a.rates.bytes + b.rates.bytes,
      rejected: a.rates.rejected + b.rates.rejected,
      busy: Math.max(a.rates.busy, b.rates.busy),
      backpressure: Math.max(a.rates.backpressure, b.rates.backpressure),
    },
  };
}

/**
 * Returns the nodes with their rates since an earlier report, or since their task began if it is not in that one.
 * @param {Report} report
 * @param {Report | undefined} earlier
 */
export function liveNodes(report, earlier) {
  /** @type {Map<string, LiveNode>} */
  const nodes = new Map();
  for (const { name, status } of localTasks(report)) {
    const before = earlier?.tasks.find((task) => task.name === name && task.status?.started === status.started)?.status;
    const seconds = secondsBetween(earlier && before ? earlier.time : status.started, report.time);
    for (const node of status.nodes) {
      const live = {
        ...node,
        rates: ratesOf(
          node,
          before?.nodes.find(({ id }) => id === node.id),
          seconds,
        ),
      };
      const other = nodes.get(node.id);
      nodes.set(node.id, other ? combine(other, live) : live);
    }
  }
  return [...nodes.values()];
}
