// Runs a real `annal dev` server for the tests, and publishes entries to it.

import { spawn } from "node:child_process";
import { randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const REPOSITORY_ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const ANNAL_BINARY = resolve(REPOSITORY_ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/annal");
/** The test runner's environment without any `ANNAL_` variable. */
export const BASE_ENVIRONMENT = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !name.startsWith("ANNAL_")),
);

/** `annal dev` prints a URL that matches this pattern once it accepts requests. */
const DEV_READY_PATTERN = /\/timelines\//;

/** A handle to a child process that `startServerProcess` has started. */
export interface ServerProcess {
  /** Returns what the process has written to stdout and stderr so far. */
  getOutput: () => string;
  killProcess: () => Promise<void>;
}

/** Starts `program`, and waits until its output matches `readyPattern`. */
export async function startServerProcess(
  program: string,
  args: string[],
  readyPattern: RegExp,
  environment: Record<string, string> = {},
): Promise<ServerProcess> {
  const childProcess = spawn(program, args, {
    env: { ...BASE_ENVIRONMENT, ANNAL_ADMIN_LISTEN: "127.0.0.1:0", ...environment },
  });
  let combinedOutput = "";
  const closeEvent = once(childProcess, "close");
  await new Promise<void>((resolve, reject) => {
    for (const stream of [childProcess.stdout, childProcess.stderr]) {
      stream.on("data", (chunk) => {
        combinedOutput += chunk;
        if (readyPattern.test(combinedOutput)) resolve();
      });
    }
    closeEvent.then(
      () => reject(new Error(`${program} exited before printing ${readyPattern}:\n${combinedOutput}`)),
      reject,
    );
  });
  const killProcess = async () => {
    childProcess.kill("SIGKILL");
    await closeEvent;
  };
  return { getOutput: () => combinedOutput, killProcess };
}

/** The claims of a test token. `signToken` has the defaults. */
export interface TokenOptions {
  account?: string;
  scope?: string;
  timeline?: string;
  /** A negative value creates an expired token. */
  ttlSeconds?: number;
}

/** Signs a token with the file `signing.key` in `keyDirectory`. */
export function signToken(
  keyDirectory: string,
  { account = "*", scope = "read", timeline, ttlSeconds = 600 }: TokenOptions,
): string {
  const expiryEpochSeconds = Math.ceil(Date.now() / 1000) + ttlSeconds;
  const claims = {
    aud: "annal",
    exp: expiryEpochSeconds,
    jti: randomUUID(),
    sub: "test",
    account,
    scope,
    timeline,
  };
  const encodeJwtPart = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const signingInput = `${encodeJwtPart({ alg: "EdDSA" })}.${encodeJwtPart(claims)}`;
  const signingKey = readFileSync(join(keyDirectory, "signing.key"));
  const signature = sign(null, Buffer.from(signingInput), signingKey);
  return `${signingInput}.${signature.toString("base64url")}`;
}

/** A running `annal dev` process. It signs tokens with the key in `dataDirectory`. */
export class DevServer {
  private constructor(
    readonly dataDirectory: string,
    readonly process: ServerProcess,
    readonly url = readFileSync(join(dataDirectory, "url"), "utf8").trim(),
  ) {}

  static async startServer(dataDirectory: string, ...extraArgs: string[]): Promise<DevServer> {
    const args = ["dev", "--data", dataDirectory, "--listen", "127.0.0.1:0", ...extraArgs];
    return new DevServer(dataDirectory, await startServerProcess(ANNAL_BINARY, args, DEV_READY_PATTERN));
  }

  createToken(options: TokenOptions): string {
    return signToken(this.dataDirectory, options);
  }

  /** `annal dev` responds after applying the records, so a subsequent read sees them. */
  async postJson(path: string, body: string): Promise<{ ids: string[]; id: string }> {
    const headers = { Authorization: `Bearer ${this.createToken({ scope: "publish erase admin" })}` };
    const response = await fetch(`${this.url}/v1/${path}`, { method: "POST", headers, body });
    if (response.status !== 202) {
      throw new Error(`POST /v1/${path} returned ${response.status}, expected 202: ${await response.text()}`);
    }
    return response.json();
  }
}

/** One account on a `DevServer`. Each test has its own, so that tests can share the server. */
export class TestAccount {
  constructor(
    readonly devServer: DevServer,
    readonly name: string,
  ) {}

  createToken(options: TokenOptions = {}): string {
    return this.devServer.createToken({ account: this.name, ...options });
  }

  /** Returns the entries' IDs. `type` defaults to `note`. */
  async publishEntries(...partialEntries: object[]): Promise<string[]> {
    const entries = partialEntries.map((entry) => ({ account: this.name, type: "note", ...entry }));
    const { ids } = await this.devServer.postJson("entries", JSON.stringify(entries));
    return ids;
  }

  /** Redacts the entries `request.ids`, or sets a floor at `request.before`. */
  async eraseEntries(request: object): Promise<void> {
    await this.publishRequest("redactions", request);
  }

  /** Posts `request` to the account's route `route`, and returns the ID of its notice. */
  async publishRequest(route: string, request: object = {}): Promise<string> {
    const path = `accounts/${encodeURIComponent(this.name)}/${route}`;
    const { id } = await this.devServer.postJson(path, JSON.stringify({ reason: "Request 118", ...request }));
    return id;
  }
}
