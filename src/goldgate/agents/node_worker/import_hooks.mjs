// Resolving and compiling the project's files for `import`, as user_code.cjs does for `require`.
// Node runs these hooks on a thread of their own.
import fs from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import project from "./project.cjs";
import typescript from "./typescript.cjs";

let imported; // the port on which uses.cjs learns of each file that is loaded

export function initialize(port) {
  imported = port;
}

export async function resolve(specifier, context, next) {
  const parent = context.parentURL?.startsWith("file:") && fileURLToPath(context.parentURL);
  const [own] = parent ? project.candidates(specifier, parent) : [];
  try {
    return await next(own ? pathToFileURL(own).href : specifier, context);
  } catch (error) {
    const required = parent && asRequired(specifier, parent);
    if (!required) throw error;
    return next(pathToFileURL(required).href, context);
  }
}

// A bundler finds "next/server" as `require` does, where Node's `import` wants "next/server.js".
function asRequired(specifier, parent) {
  try {
    return createRequire(parent).resolve(specifier);
  } catch {
    return undefined;
  }
}

export function load(url, context, next) {
  if (!url.startsWith("file:")) return next(url, context);
  const file = fileURLToPath(url);
  imported.postMessage(file);
  const module = (source) => ({ format: "module", source, shortCircuit: true });
  if (file.endsWith(".json") && !context.importAttributes?.type) {
    return module(jsonModule(fs.readFileSync(file, "utf8")));
  }
  if (file.endsWith(".cts")) return { format: "commonjs", shortCircuit: true };
  if (!typescript.NEEDS_COMPILING.test(file)) return next(url, context);
  const code = typescript.compile(file, "esm");
  return module(project.isModule(file) ? code : commonJsNames(code, file) + code);
}

// Returns a module that exports the JSON and each of its keys, as a bundler would.
function jsonModule(text) {
  const keys = Object.keys(JSON.parse(text.trim()) ?? {}).filter((key) => key !== "default");
  const named = keys.map((key, index) => {
    const name = JSON.stringify(key);
    return `const _${index} = data[${name}]; export { _${index} as ${name} };`;
  });
  return `const data = JSON.parse(${JSON.stringify(text.trim())}); export default data; ${named.join("")}`;
}

// Returns declarations of `require`, `__dirname` and the like, for a file that was written as
// CommonJS or for a bundler. They are on one line, to keep line numbers.
function commonJsNames(code, file) {
  const values = {
    __filename: JSON.stringify(file),
    __dirname: JSON.stringify(file.slice(0, file.lastIndexOf("/"))),
    require: "__createRequire(import.meta.url)",
    module: "{ exports: {} }",
  };
  const isDeclared = (name) =>
    new RegExp(`\\b(const|let|var|function|import|as) ${name}\\b`).test(code);
  const names = Object.keys(values).filter((name) => !isDeclared(name));
  const declarations = names.map((name) => `var ${name} = ${values[name]};`);
  return `import { createRequire as __createRequire } from "node:module";${declarations.join("")}`;
}
