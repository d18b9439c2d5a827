// Puts the trial's tag on each request that the worker sends to the relay.
// `carry(headers, work)` calls `work`, whose requests then bear the tag.
const NAME = "x-goldgate-trial";
const tags = new (require("node:async_hooks").AsyncLocalStorage)();
const ports = (process.env.GOLDGATE_RELAY_PORTS ?? "").split(" ").filter(Boolean);
const hosts = ports.map((port) => `127.0.0.1:${port}`);

if (hosts.length) {
  const plainFetch = globalThis.fetch;
  globalThis.fetch = function fetch(resource, options) {
    const [tag, url] = [tags.getStore(), String(resource?.url ?? resource)];
    if (!tag || !hosts.some((host) => url.startsWith(`http://${host}/`))) {
      return plainFetch(resource, options);
    }
    const headers = new Headers(options?.headers ?? resource.headers);
    headers.set(NAME, tag);
    return plainFetch(resource, { ...options, headers });
  };

  const http = require("node:http");
  const plainRequest = http.request;
  http.request = function request(...given) {
    const [tag, made] = [tags.getStore(), plainRequest(...given)];
    if (tag && !made.headersSent && hosts.includes(made.getHeader("host"))) {
      made.setHeader(NAME, tag);
    }
    return made;
  };
}

exports.carry = (headers, work) => tags.run(headers?.[NAME] ?? "0".repeat(32), work);
