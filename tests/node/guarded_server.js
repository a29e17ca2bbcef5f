// An MCP server on the official SDK, behind a real OpenID provider. It prints its port.
// Its argument is how many seconds an access token lasts. The routes under /test are for the tests.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import Provider, { errors } from "oidc-provider";

async function listen() {
  const server = createServer();
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  return [server, `http://127.0.0.1:${server.address().port}`];
}

const [authority, issuer] = await listen();
const [guarded, origin] = await listen();
const resource = `${origin}/mcp`;
const sessions = new Map();
const grants = [];
const seen = { refreshes: 0, failures: 0, tokens: [] };

const provider = new Provider(issuer, {
  scopes: ["openid", "offline_access", "notes"],
  rotateRefreshToken: true,
  ttl: { AccessToken: Number(process.argv[2]) },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_, asked) {
        if (asked !== resource) throw new errors.InvalidTarget();
        return { scope: "notes", audience: resource, accessTokenFormat: "opaque" };
      },
    },
  },
});
provider.on("grant.error", () => seen.failures++);
provider.on("grant.success", ({ oidc, body }) => {
  if (oidc.params.grant_type === "refresh_token") seen.refreshes++;
  seen.tokens.push(body.access_token, body.refresh_token);
});

async function consent(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "owner", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(resource, "notes");
  const grantId = await grant.save();
  grants.push(grantId);
  const result = { login: { accountId: "owner" }, consent: { grantId } };
  await provider.interactionFinished(request, response, result);
}

const provide = provider.callback();
authority.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? consent : provide)(request, response),
);

/** Follows redirects with cookies, as a browser does, and gives the last page. */
async function visit(url, cookies = []) {
  const reply = await fetch(url, { redirect: "manual", headers: { cookie: cookies.join("; ") } });
  const next = reply.headers.get("location");
  const more = reply.headers.getSetCookie().map((cookie) => cookie.split(";")[0]);
  return next ? visit(new URL(next, url), [...more, ...cookies]) : reply.text();
}

async function openSession() {
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  const server = new McpServer({ name: "notes", version: "1" });
  server.registerTool("note", { annotations: { readOnlyHint: true } }, () => ({
    content: [{ type: "text", text: "Buy milk" }],
  }));
  await server.connect(transport);
  return transport;
}

const routes = {
  "/.well-known/oauth-protected-resource/mcp": () => ({
    resource,
    authorization_servers: [issuer],
    scopes_supported: ["notes"],
  }),
  "/test/visit": async (request) => ({ page: await visit((await json(request)).url) }),
  "/test/seen": () => seen,
  "/test/forget-sessions": () => sessions.clear(),
  async "/test/revoke"() {
    for (const id of grants) {
      await provider.AccessToken.revokeByGrantId(id);
      await provider.RefreshToken.revokeByGrantId(id);
    }
  },
};

guarded.on("request", async (request, response) => {
  const answer = (status, body, headers) =>
    response
      .writeHead(status, { "content-type": "application/json", ...headers })
      .end(JSON.stringify(body ?? {}));
  if (request.url in routes) return answer(200, await routes[request.url](request));
  if (request.url !== "/mcp") return answer(404);

  const token = await provider.AccessToken.find(request.headers.authorization?.slice(7) ?? "");
  if (token?.aud !== resource) {
    const metadata = `${origin}/.well-known/oauth-protected-resource/mcp`;
    return answer(401, {}, { "www-authenticate": `Bearer resource_metadata="${metadata}"` });
  }
  const id = request.headers["mcp-session-id"];
  const transport = id ? sessions.get(id) : await openSession();
  if (transport) return transport.handleRequest(request, response);
  // As in the SDK's own examples.
  answer(400, { jsonrpc: "2.0", id: null, error: { code: -32000, message: "No valid session" } });
});
console.log(guarded.address().port);
