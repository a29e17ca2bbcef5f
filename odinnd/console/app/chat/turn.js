// One answer as it comes. It goes on while other screens are shown.

import { events, Failure, request } from "../lib/api.js";
import { approvalCard } from "../lib/approval.js";
import { h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";
import { encoded } from "./files.js";
import { toolCall, userMessage } from "./transcript.js";

/** @typedef {{ runId: string, tool: string, status: string, input?: Json, error?: string }} ToolNews */

/** Each holds a connection, of which a browser opens six, and answering an approval needs one too. */
const MAX_TURNS = 3;
/** The stages whose messages are for the owner. */
const NOTICES = ["fallback", "attachment-cut", "left-out"];

const interrupted = () =>
  new Failure(
    "The connection to Odinn was lost during this answer",
    "If the answer does not come, ask again.",
  );

export class Turn {
  startedAt = Date.now();
  /** The model was asked, so the session holds the prompt. */
  hasBegun = false;
  #stop = new AbortController();
  #progress = h("p", "progress", "Thinking");
  #text = "";
  /** @type {HTMLElement | undefined} */
  #speech;
  /** @type {Map<string, { input: Json, shown: HTMLElement }>} */
  #calls = new Map();
  /** @type {HTMLElement | undefined} */
  #approval;

  /**
   * @param {string} prompt
   * @param {File[]} files
   */
  constructor(prompt, files) {
    this.prompt = prompt;
    this.files = files;
    this.root = h("div", "view", userMessage(prompt), this.#progress);
  }

  stop() {
    this.#stop.abort();
  }

  /**
   * Closing the stream cancels the run.
   * @param {string} sessionId
   * @param {string} model Empty for the default.
   */
  async play(sessionId, model) {
    const { held = [] } = await navigator.locks.query();
    if (held.filter(({ name }) => name === "turn").length >= MAX_TURNS) {
      throw new Failure(
        `${MAX_TURNS} answers are under way already`,
        "Wait for one of them, or stop it.",
      );
    }
    const wish =
      this.prompt.trim() === "/compact"
        ? { compact: true }
        : { prompt: this.prompt, files: await Promise.all(this.files.map(encoded)) };
    const input = { ...wish, sessionId, converse: true, model: model || undefined };
    await navigator.locks.request("turn", { mode: "shared" }, () => this.#follow(input));
  }

  /** @param {object} input */
  async #follow(input) {
    try {
      const reply = await request(
        "POST /run/stream",
        { tool: "agent.run", input },
        this.#stop.signal,
      );
      for await (const [name, data] of events(reply)) {
        if (name === "error") throw new Failure(`${data.error}`, `${data.nextAction}`);
        if (name === "result" && data.pendingApproval) {
          throw new Failure(
            "The run waits for your approval before it starts",
            "Answer it in the inbox.",
          );
        }
        if (name === "result") return;
        this.#take(name, data);
      }
      throw interrupted();
    } catch (error) {
      if (!this.#stop.signal.aborted) throw error instanceof Failure ? error : interrupted();
    }
  }

  /**
   * @param {string} name
   * @param {unknown} data
   */
  #take(name, data) {
    this.hasBegun = true;
    if (name === "progress")
      this.#showProgress(/** @type {{ stage: string, message: string }} */ (data));
    if (name === "delta") this.#say(/** @type {{ delta: string }} */ (data).delta);
    else this.#speech = undefined;
    if (name === "tool") this.#showCall(/** @type {ToolNews} */ (data));
    if (name === "approval") {
      const approval = /** @type {Approval} */ (data);
      this.#showCall({ ...approval, status: "awaiting approval" });
      this.#approval = approvalCard(approval);
      this.#progress.before(this.#approval);
    }
    this.#progress.hidden = name === "approval" || name === "delta";
  }

  /** @param {{ stage: string, message: string }} progress */
  #showProgress({ stage, message }) {
    if (stage === "text-withdrawn") this.#speech?.remove();
    this.#progress.textContent = stage === "summarising" ? message : "Thinking";
    if (NOTICES.includes(stage)) this.#progress.before(h("p", "meta sentence", message));
  }

  /** @param {string} delta */
  #say(delta) {
    this.#text = (this.#speech ? this.#text : "") + delta;
    this.#speech = markdown(this.#text, this.#speech);
    if (!this.#speech.parentNode) this.#progress.before(this.#speech);
  }

  /** @param {ToolNews} news */
  #showCall({ runId, tool, status, input, error }) {
    const started = this.#calls.get(runId);
    const given = started?.input ?? input ?? {};
    const shown = toolCall(
      runId,
      { tool, input: given, result: error ?? null },
      status === "started" ? "running" : error ? "failed" : status,
    );
    if (started) started.shown.replaceWith(shown);
    else this.#progress.before(shown);
    this.#calls.set(runId, { input: given, shown });
    if (this.#approval?.contains(document.activeElement))
      this.root.closest(".chat")?.querySelector("textarea")?.focus();
    this.#approval?.remove();
  }
}
