// Runs a creator, a querier and a gateway on a new topic and a new database, in the servers of `scripts/services`.

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { promisify } from "node:util";
import {
  ANNAL_BINARY,
  BASE_ENVIRONMENT,
  REPOSITORY_ROOT,
  type ServerProcess,
  signToken,
  startServerProcess,
  type TokenOptions,
} from "../dev-server";

const runProgram = promisify(execFile);
const API_ADDRESS_PATTERN = /"listener":"api".*?"address":"([^"]+)"/;

function getServiceSetting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; run \`eval "$(scripts/services up)"\``);
  return value;
}

const runSql = (statement: string) =>
  runProgram("psql", [getServiceSetting("ANNAL_DATABASE_URL"), "--command", statement]);

/** A stack with one partition, whose entries are all in the account `acme`. */
export class RealStack {
  readonly topic = `viewer_${randomUUID().slice(0, 8)}`;
  readonly #serverProcesses = new Map<string, ServerProcess>();
  readonly #settings: Record<string, string>;
  #querierAddress = "127.0.0.1:0";
  #gatewayAddress = "127.0.0.1:0";

  constructor(readonly keyDirectory: string) {
    const databaseUrl = new URL(getServiceSetting("ANNAL_DATABASE_URL"));
    databaseUrl.pathname = this.topic;
    this.#settings = {
      ANNAL_DATABASE_URL: databaseUrl.href,
      ANNAL_KAFKA_BROKERS: getServiceSetting("ANNAL_KAFKA_BROKERS"),
      ANNAL_TOPIC: this.topic,
      ANNAL_PUBLIC_KEY: join(keyDirectory, "public.key"),
    };
  }

  async startStack(): Promise<void> {
    await runSql(`CREATE DATABASE ${this.topic}`);
    await this.runCommand("keygen", "--out", this.keyDirectory);
    await this.runCommand("setup", "--without-proofs", "--partitions", "1", "--replicas", "1");
    await this.startCreator();
    await this.startQuerier();
    this.#gatewayAddress = await this.#startApiServer("gateway", this.#gatewayAddress);
  }

  async removeStack(): Promise<void> {
    for (const serverName of this.#serverProcesses.keys()) await this.killServer(serverName);
    await runSql(`DROP DATABASE IF EXISTS ${this.topic} WITH (FORCE)`);
  }

  async startCreator(): Promise<void> {
    await this.#startServer("creator", /listening/, {});
  }

  /** A restarted querier listens on its previous port, so that an open page can reconnect. */
  async startQuerier(): Promise<void> {
    this.#querierAddress = await this.#startApiServer("querier", this.#querierAddress);
  }

  async killServer(serverName: string): Promise<void> {
    await this.#serverProcesses.get(serverName)?.killProcess();
    this.#serverProcesses.delete(serverName);
  }

  async runCommand(...args: string[]): Promise<void> {
    await runProgram(ANNAL_BINARY, args, { env: { ...BASE_ENVIRONMENT, ...this.#settings } });
  }

  buildViewerUrl(query: string, tokenOptions: TokenOptions = {}): string {
    const token = signToken(this.keyDirectory, { account: "acme", scope: "read admin", ...tokenOptions });
    return `http://${this.#querierAddress}/ui?${query}#token=${token}`;
  }

  /** Returns once the entry is in Kafka, which may be before the stack has applied it. */
  async publishEntry(summary: string): Promise<{ id: string; position: string }> {
    const headers = { Authorization: `Bearer ${signToken(this.keyDirectory, { scope: "publish" })}` };
    const body = JSON.stringify({ account: "acme", type: "note", summary });
    const response = await fetch(`http://${this.#gatewayAddress}/v1/entries`, {
      method: "POST",
      headers,
      body,
    });
    if (response.status !== 202) {
      throw new Error(`POST /v1/entries returned ${response.status}, expected 202: ${await response.text()}`);
    }
    const { ids, at_least } = await response.json();
    return { id: ids[0], position: at_least };
  }

  async deleteRecordsBefore(offset: number): Promise<void> {
    const jarScript =
      'source scripts/lib/tools.sh && source scripts/lib/kafka.sh && echo -n "$kafka_jar_directory/*"';
    const { stdout: classPath } = await runProgram("bash", ["-c", jarScript], { cwd: REPOSITORY_ROOT });
    const sourcePath = join(import.meta.dirname, "DeleteRecords.java");
    const programArgs = [getServiceSetting("ANNAL_KAFKA_BROKERS"), this.topic, String(offset)];
    await runProgram("java", [
      "-XX:TieredStopAtLevel=1",
      "--class-path",
      classPath,
      sourcePath,
      ...programArgs,
    ]);
  }

  /** Returns the address that the server has bound, which differs from `address` if its port is 0. */
  async #startApiServer(serverName: string, address: string): Promise<string> {
    const serverProcess = await this.#startServer(serverName, API_ADDRESS_PATTERN, { ANNAL_LISTEN: address });
    return String(serverProcess.getOutput().match(API_ADDRESS_PATTERN)?.[1]);
  }

  async #startServer(
    serverName: string,
    readyPattern: RegExp,
    settings: Record<string, string>,
  ): Promise<ServerProcess> {
    const environment = { ...this.#settings, ...settings };
    const serverProcess = await startServerProcess(
      `${ANNAL_BINARY}-${serverName}`,
      [],
      readyPattern,
      environment,
    );
    this.#serverProcesses.set(serverName, serverProcess);
    return serverProcess;
  }
}
