// Compiling TypeScript one file at a time, by whichever compiler the project has installed.
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { compilerOptions } = require("./project.cjs");

exports.NEEDS_COMPILING = /\.([cm]?ts|[jt]sx)$/;

// The options that change what a program does, and not only what the compiler accepts.
const KEPT = [
  "emitDecoratorMetadata",
  "experimentalDecorators",
  "jsxImportSource",
  "useDefineForClassFields",
];

let compiler;

// Returns the file as JavaScript, in the format "cjs" or "esm".
exports.compile = (file, format) => {
  compiler ??= esbuild(file) ?? typescript(file) ?? builtIn();
  const given = compilerOptions(file);
  const options = Object.fromEntries(
    KEPT.filter((key) => key in given).map((key) => [key, given[key]]),
  );
  return compiler(fs.readFileSync(file, "utf8"), file, format, options);
};

// Loads the last of a chain of packages, each a dependency of the one before, if it is installed.
function installed(file, ...chain) {
  for (const start of [file, path.resolve("package.json")]) {
    try {
      return require(chain.reduce((from, name) => Module.createRequire(from).resolve(name), start));
    } catch {}
  }
}

// Each of these returns a function that compiles, or undefined if that compiler cannot be used.
function esbuild(file) {
  if (compilerOptions(file).emitDecoratorMetadata) return undefined; // which it cannot write
  const found = installed(file, "esbuild") ?? installed(file, "tsx/package.json", "esbuild");
  if (!found) return undefined;
  return (source, sourcefile, format, options) =>
    found.transformSync(source, {
      sourcefile,
      format,
      loader: sourcefile.endsWith("x") ? "tsx" : "ts",
      jsx: "automatic",
      target: `node${process.versions.node}`,
      sourcemap: "inline",
      logOverride: { "empty-import-meta": "error" },
      logLevel: "silent",
      tsconfigRaw: { compilerOptions: options },
    }).code;
}

function typescript(file) {
  let found = installed(file, "typescript");
  if (found && !found.transpileModule) {
    const native = installed(file, "typescript/sync"); // from version 7
    found = native && new native.API({ cwd: process.cwd() });
  }
  if (!found?.transpileModule) return undefined;
  const [COMMONJS, ES_NEXT, ES_2022, REACT_JSX] = [1, 99, 9, 4];
  return (source, fileName, format, options) => {
    const { outputText, diagnostics = [] } = found.transpileModule(source, {
      fileName: fileName.replace(/\.[cm]ts$/, ".ts"), // or the ending would decide the format
      reportDiagnostics: true,
      compilerOptions: {
        ...options,
        module: format === "cjs" ? COMMONJS : ES_NEXT,
        target: ES_2022,
        jsx: REACT_JSX,
        esModuleInterop: true,
        inlineSourceMap: true,
      },
    });
    // It mends a syntax error as best it can, and the project's own build would not.
    const fault = diagnostics.find((each) => each.category === 1 && (each.file || each.fileName));
    if (!fault) return outputText;
    const line = source.slice(0, fault.start ?? fault.pos).split("\n").length;
    const words = fault.text ?? fault.messageText.messageText ?? fault.messageText;
    throw new SyntaxError(`${words} (${path.relative(process.cwd(), fileName)}:${line})`);
  };
}

function builtIn() {
  if (!Module.stripTypeScriptTypes) {
    throw new Error(
      `Node ${process.versions.node} cannot run TypeScript by itself; add typescript or tsx ` +
        "to the project, and install it with the agent's `setup`",
    );
  }
  return (source, _, format) => {
    if (format === "cjs" && /^\s*(import|export)\s/m.test(source)) {
      throw Object.assign(new Error("it is a module"), { code: "ERR_REQUIRE_ESM" });
    }
    return Module.stripTypeScriptTypes(source);
  };
}
