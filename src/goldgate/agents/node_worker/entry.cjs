// Calls the user's functions on the project's own Node: the worker's end of the exchange that
// agents/functions.py describes. Requests come on descriptor 4, and replies go to 3.
const { AsyncLocalStorage } = require("node:async_hooks");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const readline = require("node:readline");
const { inspect } = require("node:util");
const calls = require("./calls.cjs");
const { withTag } = require("./trial_tags.cjs");
const userCode = require("./user_code.cjs");
const uses = require("./uses.cjs");

const LIMIT = Number(process.argv.pop()); // bytes in one message
const PIECE = 100_000; // characters of a log or an error in one message

const currentCall = new AsyncLocalStorage();
const inFlight = new Map(); // by id, how to fail each call
const failedTools = new Map(); // by id, the ids of each call's tool calls that threw

// To most providers the AI SDK sends a tool's exception as plain text, so the relay cannot tell.
(globalThis.AI_SDK_TELEMETRY_INTEGRATIONS ??= []).push({
  onStepFinish({ content }) {
    const failed = content.filter((part) => part.type === "tool-error");
    failedTools.get(currentCall.getStore())?.push(...failed.map((part) => part.toolCallId));
  },
});

function send(id, message) {
  let data = Buffer.from(JSON.stringify({ id, ...message }, calls.jsonData) + "\n");
  if (data.length > LIMIT) return send(id, { too_long: true });
  while (data.length) data = data.subarray(fs.writeSync(3, data));
}

function sendReply(id, reply) {
  const used = uses.take();
  if (used) send(id, { used });
  send(id, reply);
}

// Sends text to the log of the current call.
function print(text) {
  const id = currentCall.getStore();
  for (let start = 0; start < text.length; start += PIECE) {
    send(id, { log: text.slice(start, start + PIECE) });
  }
}

for (const stream of [process.stdout, process.stderr]) {
  const write = stream.write.bind(stream);
  stream.write = (chunk, ...rest) => {
    if (!inFlight.has(currentCall.getStore())) return write(chunk, ...rest);
    print(typeof chunk === "string" ? chunk : Buffer.from(chunk).toString());
    if (typeof rest.at(-1) === "function") queueMicrotask(rest.at(-1));
    return true;
  };
}

// Also for a rejection that nothing handles. It costs the call that caused it, and no other.
process.on("uncaughtException", (error) => {
  const fail = inFlight.get(currentCall.getStore());
  if (fail) fail(error);
  else console.error(error);
});

async function answer({ call, target, data }) {
  let found;
  try {
    found = await userCode.load(target);
  } catch (error) {
    const { error: cause, type, afterword } = failure(error);
    const missing = /MODULE_NOT_FOUND/.test(error?.code);
    const advice = missing ? "; if that is a dependency, install it with the agent's `setup`" : "";
    return { error: `cannot load ${target}: ${cause}`, type, afterword: afterword + advice };
  }
  return calls.call(call, found, data);
}

// Writes the stack to the call's log, and returns the reply for the error.
function failure(error) {
  const lines = inspect(error).split("\n");
  print(lines.filter((line) => !line.includes(__dirname)).join("\n") + "\n");
  const frames = String(error?.stack).matchAll(/^\s+at .*?(?:file:\/\/)?(\/[^:]+):(\d+):\d+\)?$/gm);
  const isOwn = (file) => file.startsWith(process.cwd()) && !file.includes("/node_modules/");
  const own = [...frames].find(([, file]) => isOwn(file));
  const message = error instanceof Error ? `${error.name}: ${error.message}` : inspect(error);
  const refusal = error?.lastError ?? error; // the AI SDK wraps it after its own retries
  return {
    error: message.split("\nRequire stack:")[0].slice(0, PIECE),
    type: error?.constructor?.name ?? "Error",
    afterword: own ? ` (${path.relative(process.cwd(), own[1])}:${own[2]})` : "",
    busy: [429, 529].includes(refusal?.status ?? refusal?.statusCode),
    assertion: error?.name === "AssertionError",
  };
}

async function replyTo(request) {
  try {
    const reply = await new Promise((resolve, reject) => {
      inFlight.set(request.id, reject);
      failedTools.set(request.id, []);
      answer(request).then(resolve, reject);
    });
    sendReply(request.id, { ...reply, failed_tools: failedTools.get(request.id) });
  } catch (error) {
    sendReply(request.id, failure(error));
  } finally {
    inFlight.delete(request.id);
    failedTools.delete(request.id);
  }
}

readline
  .createInterface({ input: new net.Socket({ fd: 4, readable: true, writable: false }) })
  .on("line", (line) => {
    const request = JSON.parse(line);
    if (request.call === "cancel") return; // a promise cannot be called off
    withTag(request.headers, () => currentCall.run(request.id, replyTo, request));
  })
  .on("close", () => process.kill(0, "SIGKILL")); // goldgate is gone; leave nothing running
