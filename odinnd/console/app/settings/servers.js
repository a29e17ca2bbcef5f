// The MCP servers that have been added, what they may do unasked, and their sign-ins.

import { at, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dialog } from "../lib/forms.js";
import { badge, button, code, empty, list, meta, prose, row } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

/** @param {McpServer} server */
function allowReads({ name, reads }) {
  const impact =
    "The server says that these tools only read. They will run unasked, even after a stranger's words, and the server sees all that a model puts in their arguments.";
  dialog(`Let ${name} read unasked?`, [h("p", {}, impact), code(reads.join("\n"))], "Allow", () =>
    send(at`POST /mcp/${name}/allow`, { tools: reads }),
  );
}

/** @param {string} name */
async function signIn(name) {
  /** @type {{ url: string }} */
  const { url } = await send(at`POST /mcp/${name}/login`);
  const link = h(
    "a",
    { class: "button primary", href: url, target: "_blank", rel: "noreferrer" },
    `Go to ${new URL(url).host}`,
  );
  dialog(`Sign in to ${name}`, [h("p", {}, "Odinn waits ten minutes for you to come back."), link]);
}

/** @param {string} name */
async function showLog(name) {
  /** @type {{ lines: string[] }} */
  const { lines } = await get(at`/mcp/${name}/logs`);
  dialog(`What ${name} has printed`, code(lines.join("\n") || "Nothing since Odinn started."));
}

/** @param {McpServer} server */
function serverRow(server) {
  const { name, place, isRemote, tools, allowed, reads, held, prompts } = server;
  const isSignedIn = server.signIn === "active";
  const review = `${held.length} of its tools have changed, and are held. See \`odinn mcp test ${name}\`.`;
  return row(
    name,
    [
      h(
        "p",
        "title",
        name,
        " ",
        server.signIn && badge(`sign in ${server.signIn}`, isSignedIn ? "good" : "warn"),
      ),
      meta(place, `Tools: ${tools}`, allowed.length > 0 && `Unasked: ${allowed.length}`),
      prompts.length > 0 && meta(...prompts.map(({ usage }) => h("code", {}, usage))),
      held.length > 0 && h("p", "meta sentence", prose(review)),
    ],
    reads.some((tool) => !allowed.includes(tool)) &&
      button("Allow reads", () => allowReads(server)),
    allowed.length > 0 &&
      button("Ask again", () => send(at`POST /mcp/${name}/allow`, { revoke: true }), "quiet"),
    isRemote &&
      !isSignedIn &&
      button("Sign in", () => signIn(name), server.signIn ? "primary" : "quiet"),
    isSignedIn && button("Sign out", () => send(at`POST /mcp/${name}/logout`), "quiet"),
    !isRemote && button("Log", () => showLog(name), "quiet"),
  );
}

/** @type {Page} */
export function serversPage({ signal }) {
  /** @param {{ servers: McpServer[] }} listed */
  const draw = ({ servers }) =>
    servers.length > 0
      ? list(servers.map(serverRow))
      : empty(
          "settings",
          "No MCP server",
          "Add one with `odinn mcp add`, or your editor's with `odinn mcp import`.",
        );
  return liveView(signal, { load: () => get("/mcp"), draw, when: changeBy(/^(mcp|state)\./) }).root;
}
