// Calls to the gateway, which the page's cookie authenticates.

export class Failure extends Error {
  /**
   * @param {string} cause
   * @param {string} [nextAction]
   * @param {number} [status] 0 if the daemon did not answer.
   */
  constructor(cause, nextAction = "", status = 400) {
    super(cause);
    this.nextAction = nextAction;
    this.status = status;
  }
}

const lost = () => new Failure("Odinn is not answering", "Start it with `odinn start`.", 0);

/** The cookie ends with the daemon's process, and the page hands out the next. */
export const signIn = () => fetch("/");

/**
 * @param {string} route A method and a path.
 * @param {unknown} [body]
 * @param {AbortSignal} [signal]
 */
export async function request(route, body, signal) {
  const [method, path = ""] = route.split(" ");
  const once = () => fetch(path, { method, body: JSON.stringify(body), signal });
  const reply = await once()
    .then((first) => (first.status === 401 ? signIn().then(once) : first))
    .catch(() => Promise.reject(lost()));
  if (reply.ok) return reply;
  if (reply.status === 401) {
    throw new Failure(
      "This browser is not signed in",
      "Open the link that `odinn start` prints.",
      401,
    );
  }
  const { error, nextAction } = await reply.json();
  throw new Failure(error, nextAction, reply.status);
}

/**
 * @template [T=JsonObject]
 * @param {string} route
 * @param {unknown} [body]
 * @returns {Promise<T>}
 */
export async function send(route, body) {
  const reply = await (await request(route, body)).json();
  if (reply.pendingApproval)
    throw new Failure("This waits for your approval", "Answer it in the inbox.", 202);
  return reply;
}

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string | number | boolean | undefined>} [query]
 * @returns {Promise<T>}
 */
export function get(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value ? [[name, `${value}`]] : [],
  );
  return send(`GET ${path}?${new URLSearchParams(pairs)}`);
}

/**
 * The first so many pages of a list that has cursors.
 * @template T
 * @param {string} path
 * @param {Record<string, string | number | boolean | undefined>} query
 * @param {number} count
 */
export async function getPages(path, query, count) {
  /** @type {(T & More)[]} */
  const pages = [];
  do pages.push(await get(path, { ...query, cursor: pages.at(-1)?.nextCursor }));
  while (pages.length < count && pages.at(-1)?.hasMore);
  return { pages, hasMore: pages.at(-1)?.hasMore ?? false };
}

/**
 * A tag for routes and addresses, which keeps each id to one segment.
 * @param {TemplateStringsArray} parts
 * @param {string[]} ids
 */
export const at = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));

/**
 * The events of a streamed reply. Each of the gateway's has a name and one line of data.
 * @param {Response} reply
 * @returns {AsyncGenerator<[string, JsonObject]>}
 */
export async function* events(reply) {
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const frames = (rest + piece.value).split("\n\n");
    rest = frames.pop() ?? "";
    for (const [, name, data] of frames.map(
      (frame) => /^event: (\S+)\ndata: (.*)$/s.exec(frame) ?? [],
    )) {
      if (name && data) yield [name, JSON.parse(data)];
    }
  }
}
