/** @import {Sample} from "./api.js" */

import { Refusal, tap } from "./api.js";
import { byId, find, html, update } from "./dom.js";
import * as format from "./format.js";

const samplesPerSecond = 4;
const mostSamples = 100;
const longestShown = 4000;

/** A string, with the colon that makes it a name; a number or a word; or anything else. */
const jsonToken = /("(?:[^"\\]|\\.)*"?)(:?)|([\w.+-]+)|[^"\w.+-]+/gs;

/**
 * Colours JSON without parsing it, which would round large numbers.
 * @param {string} json
 */
function highlight(json) {
  return [...json.matchAll(jsonToken)].map(([token, string, colon, literal]) => {
    if (string) return html("span", colon ? "json-name" : "json-text", token);
    return literal ? html("span", "json-literal", token) : token;
  });
}

/** @param {Sample} sample */
function sampleItem({ record = "", problem, origin }) {
  const item = problem ? html("li", "warn", problem) : html("li", "", ...highlight(record.slice(0, longestShown)));
  if (record.length > longestShown) item.append(html("span", "muted", ` … ${format.count(record.length - longestShown)} more characters`));
  item.title = origin;
  return item;
}

/** The panel that shows the samples of one output at a time. */
export class TapPanel {
  #choice = find("tap-output", HTMLSelectElement);
  #toggle = byId("tap-toggle");
  #note = byId("tap-note");
  #samples = byId("samples");
  /** @type {{output: string, controller: AbortController} | undefined} */
  #open;
  #onChange;

  /** @param {() => void} onChange is called when a tap opens or closes */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#toggle.addEventListener("click", () => this.toggle(this.#open?.output ?? this.#choice.value));
    this.#choice.addEventListener("change", () => this.toggle(this.#choice.value));
  }

  get output() {
    return this.#open?.output;
  }

  /** @param {string[]} outputs */
  offer(outputs) {
    const options = outputs.map((output) => new Option(output, output));
    update(this.#choice, options);
  }

  /**
   * Taps an output, or stops if it is being tapped.
   * @param {string} output
   */
  async toggle(output) {
    const wasOpen = this.output === output;
    this.#close();
    if (wasOpen) return;
    const controller = new AbortController();
    this.#open = { output, controller };
    this.#choice.value = output;
    this.#toggle.textContent = "Stop";
    this.#note.textContent = "Waiting for records";
    this.#samples.replaceChildren();
    this.#onChange();
    const ending = await this.#follow(output, controller.signal);
    if (controller.signal.aborted) return;
    this.#close();
    this.#note.textContent = ending;
  }

  #close() {
    this.#open?.controller.abort();
    this.#open = undefined;
    this.#toggle.textContent = "Start";
    if (!this.#samples.hasChildNodes()) this.#note.textContent = "";
    this.#onChange();
  }

  /**
   * @param {string} output
   * @param {AbortSignal} signal
   * @returns {Promise<string>} why the tap has ended
   */
  async #follow(output, signal) {
    let shown = 0;
    let skipped = 0;
    try {
      for await (const sample of tap(output, samplesPerSecond, signal)) {
        signal.throwIfAborted();
        shown++;
        skipped += sample.skipped;
        this.#note.textContent = `${format.count(shown)} shown, ${format.count(skipped)} skipped, newest first`;
        this.#samples.prepend(sampleItem(sample));
        this.#samples.children[mostSamples]?.remove();
      }
      return "The job has ended";
    } catch (error) {
      return error instanceof Refusal ? error.message : "The connection was lost";
    }
  }
}
