// The agent objects of frameworks, as functions. Each keeps its own record of a conversation,
// which unlike `messages` holds the tool calls of earlier turns.
const Module = require("node:module");
const { pathToFileURL } = require("node:url");

// Each of these three runs an object for one turn, and returns the result and what to keep for the
// next turn.
async function aiSdk(agent, { history, context }) {
  const result = await agent.generate({ messages: history, options: context });
  // From version 7, `response.messages` holds only the last step.
  const said = result.responseMessages ?? result.response.messages;
  return [result, { history: [...history, ...said] }];
}

async function agentsSdk(agent, { history, context, kept, file }) {
  // The copy that the project loaded, since that holds its client and its settings.
  const commonjs = Module.createRequire(file).resolve("@openai/agents");
  const { run, assistant } =
    require.cache[commonjs]?.exports ?? (await import(pathToFileURL(commonjs.replace(/js$/, "mjs"))));
  const native = (each) =>
    each.role === "assistant" && typeof each.content === "string" ? assistant(each.content) : each;
  const result = await run(kept?.agent ?? agent, history.map(native), { context });
  return [result, { history: result.history, agent: result.lastAgent }]; // it may have handed off
}

async function langChain(given, { input, history, context, kept, session }) {
  const graph = given.invoke ? given : given.compile();
  const config = { context, configurable: { ...context, thread_id: session } };
  const messages = kept && graph.checkpointer ? history.slice(-1) : history;
  const state = await graph.invoke(input?.constructor === Object ? input : { messages }, config);
  const said = state?.messages?.length ? { messages: state.messages } : undefined;
  const output = state?.__interrupt__?.[0]?.value ?? state?.structuredResponse;
  return [output === undefined ? (said ?? state) : { output, ...said }, { history: said?.messages }];
}

// Returns the one of them that can run the value, going by its methods, or undefined.
function runnerOf(value) {
  const has = (name) => typeof value?.[name] === "function";
  if (has("invoke") || (has("addNode") && has("compile"))) return langChain;
  if (has("asTool") && Array.isArray(value.handoffs)) return agentsSdk;
  return has("generate") ? aiSdk : undefined;
}

exports.isAgentObject = (value) => Boolean(runnerOf(value));

// Returns an agent's function that runs the object which `make` returns. `file` is where the
// project imports its framework.
exports.asFunction = (make, file) => {
  const memories = new Map();
  return async (input, { messages, session, context }) => {
    const agent = await make();
    const runner = runnerOf(agent);
    if (!runner) return agent; // a function that ignores the question
    const kept = memories.get(session);
    const content = typeof input === "string" ? input : JSON.stringify(input);
    const history = kept?.history
      ? [...kept.history, messages.at(-1)]
      : (messages ?? [{ role: "user", content }]);
    const [result, memory] = await runner(agent, { input, history, context, kept, session, file });
    if (messages) memories.set(session, memory);
    return result;
  };
};
