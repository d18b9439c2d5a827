// An agent that calls a promptfoo provider or prompt function as promptfoo did.
// Written by `goldgate import promptfoo`, and yours to edit.
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

const SETTINGS = {};

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const fromEnvironment = (_, value) =>
  typeof value === "string" ? value.replace(/\{\{\s*env\.(\w+)\s*\}\}/g, (_, name) => process.env[name] ?? "") : value;
const config = JSON.parse(JSON.stringify(SETTINGS.config), fromEnvironment);

async function load([file, name]) {
  const exported = await import(pathToFileURL(path.resolve(file)));
  const found = exported[name || "default"] ?? exported.default[name];
  return found.default ?? found;
}

async function promptFor(vars) {
  if (SETTINGS.prompt_function) {
    const made = await (await load(SETTINGS.prompt_function))({ vars, provider: { id: SETTINGS.model?.name } });
    return asText(made.prompt ?? made);
  }
  const template = SETTINGS.prompt ?? fs.readFileSync(SETTINGS.prompt_file, "utf8").trim();
  const fill = (text) => text.replace(/\{\{\s*(\w+)\s*\}\}/g, (_, name) => asText(vars[name] ?? ""));
  try {
    return JSON.stringify(JSON.parse(template, (_, value) => (typeof value === "string" ? fill(value) : value)));
  } catch {
    return fill(template);
  }
}

async function askModel(prompt) {
  const { name, options } = SETTINGS.model;
  const messages = /^\s*\[\s*\{/.test(prompt) ? JSON.parse(prompt) : [{ role: "user", content: prompt }];
  const { env } = process;
  const post = (url, key, body, headers) =>
    fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${key}`, ...headers },
      body: JSON.stringify({ ...options, ...body }),
    });
  if (name.startsWith("openai:")) {
    const url = `${env.OPENAI_BASE_URL || "https://api.openai.com/v1"}/chat/completions`;
    return post(url, env.OPENAI_API_KEY, { model: name.slice(7), messages });
  }
  const system = messages.filter((each) => each.role === "system").map((each) => each.content).join("\n\n");
  const body = { model: name, system: system || undefined, messages: messages.filter((each) => each.role !== "system") };
  const url = `${env.ANTHROPIC_BASE_URL || "https://api.anthropic.com"}/v1/messages`;
  return post(url, env.ANTHROPIC_API_KEY, body, { "anthropic-version": "2026-10-21" });
}

let provider;

exports.answer = async (input, context) => {
  const vars = { ...context, [SETTINGS.input]: input };
  const prompt = await promptFor(vars);
  if (SETTINGS.model) return askModel(prompt);
  if (SETTINGS.command) throw new Error("an exec: provider cannot take a JavaScript prompt function");
  provider ??= SETTINGS.provider
    ? load(SETTINGS.provider).then((Made) =>
        Made.prototype?.callApi || /^class\b/.test(Made) ? new Made({ config }) : Made.callApi ? Made : { callApi: Made },
      )
    : { callApi: (output) => ({ output }) };
  const given = { vars, prompt: { raw: prompt }, test: { vars } };
  const { output, error, metadata, tokenUsage } = await (await provider).callApi(prompt, given, {});
  if (error) return { error };
  return {
    output: asText(output),
    usage: { input_tokens: tokenUsage?.prompt, output_tokens: tokenUsage?.completion },
    end_state: { metadata, is_data: typeof output !== "string" },
  };
};
