// Leads calls to a provider's own address to the relay, and adds a header that names the trial to
// each request that goes there. Programs other than the worker preload this file by itself.
const NAME = "x-goldgate-trial";
const tags = new (require("node:async_hooks").AsyncLocalStorage)();
const ports = (process.env.GOLDGATE_RELAY_PORTS ?? "").split(" ").filter(Boolean);
const hosts = ports.map((port) => `127.0.0.1:${port}`);
const origins = (process.env.GOLDGATE_RELAY_ORIGINS ?? "").split(" "); // where each port leads
const GATEWAY = "https://ai-gateway.vercel.sh";
const gateway = process.env.GOLDGATE_AI_GATEWAY_URL?.replace(/\/$/, "");

// Returns the relay's URL for one at a provider, and any other as it is. The AI SDK reads no
// base-URL variable for Vercel's AI Gateway, and its older releases read none at all.
function relayed(resource) {
  const url = resource instanceof URL ? resource.href : resource;
  if (typeof url !== "string") return resource;
  if (gateway && url.startsWith(`${GATEWAY}/`)) return gateway + url.slice(GATEWAY.length);
  const isFor = (origin) => origin.startsWith("https://") && url.startsWith(`${origin}/v1`);
  const index = origins.findIndex(isFor);
  return index < 0 ? resource : `http://${hosts[index]}${url.slice(origins[index].length)}`;
}

if ((hosts.length || gateway) && globalThis.fetch) {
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

// Calls `work`, whose requests then have the tag in these headers.
exports.withTag = (headers, work) => tags.run(headers?.[NAME] ?? "0".repeat(32), work);
