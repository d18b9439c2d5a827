// Puts the trial's tag on each request that the worker sends to the relay.
// `carry(headers, work)` calls `work`, whose requests then bear the tag.
const NAME = "x-goldgate-trial";
const tags = new (require("node:async_hooks").AsyncLocalStorage)();
const ports = (process.env.GOLDGATE_RELAY_PORTS ?? "").split(" ").filter(Boolean);
const hosts = ports.map((port) => `127.0.0.1:${port}`);
const origins = (process.env.GOLDGATE_RELAY_ORIGINS ?? "").split(" "); // where each port leads

// Older releases of the AI SDK read no base-URL variable. Their calls to a provider go to the
// port that leads to that same provider.
function relayed(resource) {
  const url = resource instanceof URL ? resource.href : resource;
  const isFor = (origin) => origin.startsWith("https://") && url.startsWith(`${origin}/v1`);
  const index = typeof url === "string" ? origins.findIndex(isFor) : -1;
  return index < 0 ? resource : `http://${hosts[index]}${url.slice(origins[index].length)}`;
}

if (hosts.length) {
  const plainFetch = globalThis.fetch;
  globalThis.fetch = function fetch(given, options) {
    const resource = options?.dispatcher ? given : relayed(given); // which may be its own proxy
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
