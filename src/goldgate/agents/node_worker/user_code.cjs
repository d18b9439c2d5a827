// Loading the function that a target names, such as `src/agent.ts:answer`, with no build step.
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { asFunction, isAgentObject } = require("./frameworks.cjs");
const { candidates, isModule } = require("./project.cjs");
const { compile, NEEDS_COMPILING } = require("./typescript.cjs");
const { importsPort } = require("./uses.cjs");

// The errors of a file that `require` cannot load, though `import` may.
const NEEDS_IMPORT =
  /ERR_(REQUIRE_(ESM|ASYNC_MODULE)|PACKAGE_PATH_NOT_EXPORTED|MODULE_NOT_FOUND|UNSUPPORTED_DIR_IMPORT|UNKNOWN_FILE_EXTENSION)|import\.meta|await is (only valid|not defined)|[Tt]op-level await/;

const loaded = new Map();
let asModules; // the same for every target, so that all of them share the project's modules

if (!Module.register) throw new Error(`goldgate needs Node 20.6 or later, not ${process.version}`);
Module.register(pathToFileURL(path.join(__dirname, "import_hooks.mjs")), {
  data: importsPort,
  transferList: [importsPort],
});

for (const extension of [".ts", ".tsx", ".mts", ".cts", ".jsx"]) {
  // Not enumerable, or `require("./x")` would try these before Node's own.
  Object.defineProperty(require.extensions, extension, {
    enumerable: false,
    configurable: true,
    writable: true,
    value: (module, file) => module._compile(compile(file, "cjs"), file, "commonjs"),
  });
}

const resolveFilename = Module._resolveFilename;
Module._resolveFilename = (specifier, parent, ...rest) => {
  const [own] = parent?.filename ? candidates(specifier, parent.filename) : [];
  return resolveFilename(own ?? specifier, parent, ...rest);
};

async function exportsOf(file) {
  if (NEEDS_COMPILING.test(file)) asModules ??= isModule(file);
  if (!(NEEDS_COMPILING.test(file) ? asModules : isModule(file))) {
    try {
      return require(file);
    } catch (error) {
      // A bundler would have mixed the two kinds of module freely.
      if (!NEEDS_IMPORT.test(`${error?.code} ${error?.message}`)) throw error;
      asModules = true;
    }
  }
  return import(pathToFileURL(file));
}

async function functionAt(target) {
  const [file, names] = target.split(":");
  let owner;
  let found = await exportsOf(fs.realpathSync(file));
  for (const name of names.split(".")) {
    owner = found;
    found =
      name === "default" ? (owner?.default ?? owner) : (owner?.[name] ?? owner?.default?.[name]);
  }
  if (isAgentObject(found)) return asFunction(() => found, path.resolve(file));
  if (typeof found !== "function") throw new TypeError(`${file} exports no function ${names}`);
  const bound = found.bind(owner);
  // One with no parameter for the question is a factory of agents, as in `langgraph.json`.
  return Object.assign(bound, {
    toString: () => String(found),
    asFactory: asFunction(bound, path.resolve(file)),
  });
}

// Returns a promise of the function. Each target is loaded once.
exports.load = (target) => {
  if (!loaded.has(target)) loaded.set(target, functionAt(target));
  return loaded.get(target);
};
