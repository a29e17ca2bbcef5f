// One answer as it comes. It is the daemon's, and goes on when nobody follows it.

import { at, events, Failure, request, send } from "../lib/api.js";
import { questions } from "../lib/approval.js";
import { h, redraw } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { code, sentence } from "../lib/parts.js";
import { encoded } from "./files.js";
import { toolCall, userMessage } from "./transcript.js";

/** @typedef {{ runId: string, tool: string, status: string, input?: Json, error?: string, denied?: boolean }} ToolNews */

const LIVE_CHARS = 4000;
const LIVE_LINES = 12;
/** The stages whose messages are for the owner. */
const NOTICES = ["fallback", "attachment-cut", "left-out"];

/** @typedef {{ prompt: string | null, startedAt: string }} Heading */
/** @typedef {AsyncGenerator<[string, JsonObject]>} Events */

const interrupted = () =>
  new Failure(
    "The connection to Odinn was lost during this answer",
    "The chat shows how it ended once Odinn is back.",
    0,
  );

export class Turn {
  startedAt = Date.now();
  /** The model was asked, so the session holds the prompt, and will hold how the turn has ended. */
  hasBegun = false;
  /** Known once the daemon has taken the turn. */
  #sessionId = "";
  #isStopped = false;
  #isLeft = false;
  #connection = new AbortController();
  #progress = h("p", "progress", "Thinking");
  #text = "";
  /** @type {HTMLElement | undefined} */
  #speech;
  /** @type {Map<string, { input: Json, shown: HTMLElement, printed: string }>} */
  #calls = new Map();
  /** @type {Approval[]} */
  #waiting = [];
  #question = h("div", "stack");

  /**
   * @param {string} prompt
   * @param {File[]} files
   */
  constructor(prompt, files) {
    this.prompt = prompt;
    this.files = files;
    this.root = h("div", "view", userMessage(prompt), this.#progress);
  }

  /**
   * The one that is under way in a session, and a function that follows it to its end.
   * @param {string} sessionId
   */
  static async rejoin(sessionId) {
    const connection = new AbortController();
    const stream = events(
      await request(at`GET /sessions/${sessionId}/turn`, undefined, connection.signal),
    );
    const { value: first } = await stream.next();
    if (!first) return undefined;
    const { prompt, startedAt } = /** @type {Heading} */ (first[1]);
    const turn = new Turn(prompt ?? "/compact", []);
    turn.startedAt = Date.parse(startedAt);
    turn.hasBegun = true;
    turn.#sessionId = sessionId;
    turn.#connection = connection;
    return { turn, follow: () => turn.#follow(stream) };
  }

  async stop() {
    this.#isStopped = true;
    if (this.#sessionId) await send(at`DELETE /sessions/${this.#sessionId}/turn`);
  }

  /**
   * A browser opens only six connections, so a turn is followed only while it can be seen. One that
   * has not begun is stayed with, as nothing else would tell of its failure.
   * @param {boolean} isSeen
   */
  setSeen(isSeen) {
    this.#isLeft = !isSeen;
    if (this.#isLeft && this.hasBegun) this.#connection.abort();
  }

  /**
   * @param {string} sessionId
   * @param {{ model?: string, draft: boolean }} terms
   */
  async play(sessionId, terms) {
    const wish =
      this.prompt.trim() === "/compact"
        ? { compact: true }
        : { prompt: this.prompt, files: await Promise.all(this.files.map(encoded)) };
    const input = { ...wish, ...terms };
    const reply = await request(
      at`POST /sessions/${sessionId}/turn`,
      input,
      this.#connection.signal,
    );
    this.#sessionId = sessionId;
    if (this.#isStopped) await this.stop();
    await this.#follow(events(reply));
  }

  /** @param {Events} stream */
  async #follow(stream) {
    const clock = setInterval(() => {
      const seconds = Math.round((Date.now() - this.startedAt) / 1000);
      this.#progress.dataset.elapsed = seconds < 90 ? `${seconds} s` : duration(seconds * 1000);
    }, 1000);
    try {
      for await (const [name, data] of stream) {
        if (name === "error" && (this.hasBegun || this.#isStopped)) return;
        if (name === "error") throw new Failure(`${data.error}`, `${data.nextAction}`);
        if (name === "result" && data.pendingApproval) {
          throw new Failure(
            "The run waits for your approval before it starts",
            "Answer it in the inbox.",
          );
        }
        if (name === "result") return;
        if (name !== "turn") this.#take(name, data);
        this.setSeen(!this.#isLeft);
      }
      throw interrupted();
    } catch (error) {
      if (!this.#connection.signal.aborted) throw error instanceof Failure ? error : interrupted();
    } finally {
      clearInterval(clock);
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
    if (name === "output") this.#print(/** @type {{ runId: string, output: string }} */ (data));
    if (name === "approval") {
      const approval = /** @type {Approval} */ (data);
      this.#showCall({ ...approval, status: "awaiting approval" });
      this.#showQuestion([...this.#waiting, approval]);
    }
    if (name === "answered") {
      const { approvalId } = /** @type {{ approvalId: string }} */ (data);
      this.#showQuestion(this.#waiting.filter(({ id }) => id !== approvalId));
    }
    this.#progress.hidden = this.#waiting.length > 0;
    if (name === "delta") this.#progress.textContent = "Answering";
    if (name === "tool") this.#progress.textContent = "Working";
  }

  /** @param {{ stage: string, message: string }} progress */
  #showProgress({ stage, message }) {
    if (stage === "text-withdrawn") this.#speech?.remove();
    this.#progress.textContent = stage === "summarising" ? message : "Thinking";
    if (NOTICES.includes(stage)) this.#progress.before(sentence(message, "meta") || "");
  }

  /** @param {string} delta */
  #say(delta) {
    this.#text = (this.#speech ? this.#text : "") + delta;
    this.#speech = markdown(this.#text, this.#speech);
    if (!this.#speech.parentNode) this.#progress.before(this.#speech);
  }

  /**
   * The latest lines show under the call while it runs.
   * @param {{ runId: string, output: string }} piece
   */
  #print({ runId, output }) {
    const call = this.#calls.get(runId);
    if (!call) return;
    call.printed += output;
    call.shown.querySelector(":scope > pre")?.remove();
    call.shown.append(
      code(call.printed.slice(-LIVE_CHARS).trimEnd().split("\n").slice(-LIVE_LINES).join("\n")),
    );
  }

  /** @param {ToolNews} news */
  #showCall({ runId, tool, status, input, error, denied }) {
    const started = this.#calls.get(runId);
    const failure = denied ? "denied" : "failed";
    const given = started?.input ?? input ?? {};
    const shown = toolCall(
      runId,
      { tool, input: given, result: error ?? (started?.printed || null) },
      status === "started" ? "running" : error ? failure : status,
    );
    if (started?.shown.querySelector("[open]"))
      shown.querySelector("details")?.toggleAttribute("open");
    if (started) started.shown.replaceWith(shown);
    else this.#progress.before(shown);
    this.#calls.set(runId, { input: given, shown, printed: started?.printed ?? "" });
    this.#showQuestion(this.#waiting.filter((approval) => approval.runId !== runId));
  }

  /** @param {Approval[]} waiting */
  #showQuestion(waiting) {
    if (waiting.length === this.#waiting.length) return;
    this.#waiting = waiting;
    if (this.#question.contains(document.activeElement))
      this.root.closest(".chat")?.querySelector("textarea")?.focus();
    redraw(this.#question, questions(waiting, { isInChat: true }));
    if (waiting.length > 0) this.#progress.before(this.#question);
    else this.#question.remove();
  }
}
