// A real daemon and a scripted provider for each test, in a folder of their own.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { test as base, expect } from "@playwright/test";

const programs = process.env.ODINN_BIN_DIR ?? resolve(import.meta.dirname, "../../../target/debug");

class Odinn {
  root = realpathSync(mkdtempSync(join(tmpdir(), "odinn-")));
  workspace = join(this.root, "work");
  port = 0;
  provider = spawn(join(programs, "odinn-provider"), { stdio: ["pipe", "pipe", "inherit"] });
  answers = createInterface(this.provider.stdout)[Symbol.asyncIterator]();

  async start() {
    mkdirSync(this.workspace, { recursive: true });
    const env = { HOME: this.root, DOCKER_HOST: `unix://${this.root}/no-engine.sock` };
    const flags = [
      "--state",
      join(this.root, "state"),
      "--workspace",
      this.workspace,
      "--port",
      this.port,
    ];
    this.daemon = spawn(join(programs, "odinnd"), flags, {
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    for await (const line of createInterface(this.daemon.stderr)) {
      this.port = /127\.0\.0\.1:(\d+)/.exec(line)?.[1] ?? this.port;
      if (line.includes("is serving")) break;
    }
    this.daemon.stderr.resume();
    this.url = `http://127.0.0.1:${this.port}`;
    this.providerUrl ??= (await this.answers.next()).value;
  }

  command(...words) {
    const env = {
      HOME: this.root,
      PATH: process.env.PATH,
      ODINN_STATE_DIR: join(this.root, "state"),
    };
    execFileSync(join(programs, "odinn"), words, { env, cwd: this.workspace, stdio: "pipe" });
  }

  async kill() {
    this.daemon.kill("SIGKILL");
    await once(this.daemon, "exit");
  }

  async play(...steps) {
    this.provider.stdin.write(`${JSON.stringify(steps)}\n`);
    await this.answers.next();
  }

  async send(route, body) {
    const [method, path] = route.split(" ");
    const headers = {
      authorization: `Bearer ${readFileSync(join(this.root, "state/gateway.token"), "utf8").trim()}`,
    };
    const reply = await fetch(this.url + path, { method, headers, body: JSON.stringify(body) });
    expect(reply.ok, await reply.clone().text()).toBe(true);
    return reply.json();
  }

  addProvider(models = ["small", "large"]) {
    return this.send("POST /providers", {
      name: "local",
      baseUrl: this.providerUrl,
      models,
      price: [3, 15],
    });
  }

  async changeConfig(change) {
    const { config, fingerprint } = await this.send("GET /config");
    change(config);
    await this.send("PUT /config", { config, fingerprint });
  }
}

/** Each test also fails on an error in the page, a breach of its policy, or a request to any other address. */
export const test = base.extend({
  odinn: async ({ page }, use) => {
    const odinn = new Odinn();
    const faults = [];
    await odinn.start();
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "console",
      (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    page.on(
      "request",
      (request) => request.url().startsWith(odinn.url) || faults.push(request.url()),
    );
    await use(odinn);
    await odinn.kill();
    odinn.provider.stdin.end();
    const [code] = await once(odinn.provider, "exit");
    rmSync(odinn.root, { recursive: true });
    expect([code, faults]).toEqual([0, []]);
  },
});

export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

export async function say(page, text) {
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}
