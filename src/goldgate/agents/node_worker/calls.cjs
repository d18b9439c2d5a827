// Calling a user's function with what its parameters name, and making a reply of its result.
const SESSION = ["session", "sessionId", "threadId", "conversationId"];
const HISTORY = ["history", "chatHistory"]; // the messages before the question
const sessionsSeen = new Set(); // by a function that takes the session, and so may keep a history
// As many cannot fit in a reply, and a stream that never ends would fill the memory.
const MOST_CHUNKS = 1_000_000;

// Returns the reply to one call.
exports.call = async (kind, fn, data) => {
  if (kind === "agent") return replyOfAgent(await callAgent(fn, data));
  if (kind === "load") return { value: parameters(fn).flat() };
  return { value: (await (kind === "hook" ? callHook(fn, data) : fn(...data))) ?? null };
};

// A replacer for JSON.stringify, for the values that it would refuse or leave empty.
exports.jsonData = (_, value) => {
  if (typeof value === "bigint")
    return Number.isSafeInteger(Number(value)) ? Number(value) : `${value}`;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Error) return { name: value.name, message: value.message };
  if (value instanceof Headers) return Object.fromEntries(value);
  return value instanceof Set || ArrayBuffer.isView(value) ? [...value] : value;
};

// Arguments.

// Returns the name of each parameter; for one like `{ session }`, the list of names inside it.
function parameters(fn) {
  const source = String(fn).replace(/(["'`])(?:\\.|(?!\1).)*\1|\/\*[^]*?\*\/|\/\/.*/g, "");
  const bare = source.match(/^(?:async\s+)?([\w$]+)\s*=>/);
  if (bare) return [bare[1]];
  const texts = [""];
  let depth = 0;
  for (const character of source.slice(source.indexOf("(") + 1)) {
    if ("([{".includes(character)) depth += 1;
    if (")]}".includes(character) && (depth -= 1) < 0) break;
    if (character === "," && depth === 0) texts.push("");
    else texts[texts.length - 1] += character;
  }
  return texts
    .map((text) => text.trim())
    .filter(Boolean)
    .map((text) =>
      text.startsWith("{") ? (text.match(/[\w$]+/g) ?? []) : text.match(/[\w$]+/)?.[0],
    );
}

const valueFor = (name, data) => (Array.isArray(name) ? data : data[name]);

// Calls an agent with the question first, and then whatever else its parameters name. A function
// that has no way to see a conversation's earlier turns gets all the messages in place of that.
function callAgent(fn, data) {
  const all = parameters(fn);
  // As in chat(sessionId, message).
  const leading = all.length > 1 && SESSION.includes(all[0]) ? [data.session] : [];
  const [first, ...others] = all.slice(leading.length);
  if (fn.asFactory && !first && !/\barguments\b|\[native code\]/.test(fn)) {
    return callAgent(fn.asFactory, data);
  }
  const names = all.flat();
  const messages = data.messages ?? [{ role: "user", content: data.input }];
  const hasSeenHistory = sessionsSeen.has(data.session) || messages.length === 1;
  const takes = (wanted) => wanted.some((name) => names.includes(name));
  for (const name of SESSION) data[name] = data.session;
  for (const name of HISTORY) data[name] = messages.slice(0, -1);
  if (takes(SESSION)) sessionsSeen.add(data.session);
  let question = data.input;
  if (Array.isArray(first)) {
    // An input that is an object is taken apart as the function expects.
    const fields = data.input?.constructor === Object ? data.input : {};
    question = { ...data, messages, prompt: data.input, ...fields };
  } else if (first === "messages") {
    question = messages;
  } else if (data.messages && !takes(["messages", ...HISTORY])) {
    question = takes(SESSION) && hasSeenHistory ? data.input : data.messages;
  }
  return fn(...leading, question, ...others.map((name) => valueFor(name, data)));
}

function callHook(fn, data) {
  const given = { ...data, agentOrigin: data.agent_origin };
  return fn(...parameters(fn).map((name) => valueFor(name, given)));
}

// Results.

async function replyOfAgent(value) {
  if (value === null || typeof value !== "object") return { value: value ?? null };
  if (isResponse(value)) return replyOfResponse(value);
  if ("finalOutput" in value && "newItems" in value) return { value: await readAgentsSdk(value) };
  if ("fullStream" in value) await drain(value);
  if (
    "fullStream" in value ||
    ("steps" in value && "finishReason" in value) ||
    "toJsonResponse" in value
  ) {
    return { value: await readAiSdk(value) };
  }
  if (!value[Symbol.asyncIterator] && typeof value.next !== "function") return { value };
  const chunks = [];
  for await (const chunk of value) {
    if (chunks.push(chunk) === MOST_CHUNKS) return { too_long: true };
  }
  const areBytes = chunks.length && chunks.every((chunk) => chunk instanceof Uint8Array);
  return { chunks: areBytes ? [Buffer.concat(chunks).toString()] : chunks };
}

// Not by its class: undici and node-fetch have their own, and Hono replaces the global one.
function isResponse(value) {
  return typeof value.headers?.get === "function" && typeof value.text === "function";
}

async function replyOfResponse(response) {
  const body = await response.text();
  if (response.ok && /^\s*<(!doctype html|html)/i.test(body)) {
    return { error: "it returned a web page in place of an answer" };
  }
  if (response.ok) {
    const type = response.headers.get("content-type") ?? "text/plain";
    return { body, content_type: type.split(";")[0].trim() };
  }
  return { error: `HTTP ${response.status}: ${body}`, busy: [429, 529].includes(response.status) };
}

// Returns the parts of an OpenAI Agents SDK result that count. Its JSON is the run's whole state.
async function readAgentsSdk(result) {
  for await (const _ of result[Symbol.asyncIterator] ? result : []);
  await result.completed;
  const { inputTokens, outputTokens } = result.runContext?.usage ?? {};
  const messages = result.newItems.map((item) => item.rawItem);
  return { output: result.finalOutput, messages, usage: { inputTokens, outputTokens } };
}

// Reads an AI SDK stream to its end, and throws any error in it, as the SDK itself does not.
async function drain(result) {
  for await (const part of result.fullStream) {
    if (part.type === "error") throw part.error;
  }
}

// Returns an AI SDK result as plain data. It holds getters and promises, and whole requests.
async function readAiSdk(result) {
  const steps = ((await result.steps) ?? []).map((step) => {
    const { content, text, toolCalls, toolResults, finishReason, usage, response } = step;
    return {
      content,
      text,
      toolCalls,
      toolResults,
      finishReason,
      usage,
      response: { modelId: response?.modelId },
    };
  });
  const reply = { steps, response: { modelId: (await result.response)?.modelId } };
  for (const key of ["text", "object", "finishReason", "usage", "totalUsage"])
    reply[key] = await result[key];
  return reply;
}
