// What package.json and tsconfig.json say about a file, and which file an import of it means.
const fs = require("node:fs");
const { createRequire, isBuiltin } = require("node:module");
const path = require("node:path");

const ENDINGS = [".ts", ".tsx", ".mts", ".js", ".jsx", ".mjs", ".cjs", ".json"];
const COMMENT_OR_STRING = /("(?:\\.|[^"\\])*")|\/\*[^]*?\*\/|\/\/.*/g;
const LAST_COMMA_OR_STRING = /("(?:\\.|[^"\\])*")|,(?=\s*[}\]])/g;

function cached(compute) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
}

function isFile(file) {
  try {
    return fs.statSync(file, { throwIfNoEntry: false })?.isFile();
  } catch {
    return false; // what was taken for a folder is a file
  }
}

// Returns the first file with one of these names in the folder or above it.
function nearest(folder, names) {
  const found = names.map((name) => path.join(folder, name)).find(isFile);
  return found ?? (folder === "/" ? undefined : nearest(path.dirname(folder), names));
}

const read = cached((file) => {
  const text = fs.readFileSync(file, "utf8").replace(COMMENT_OR_STRING, "$1");
  try {
    return JSON.parse(text.replace(LAST_COMMA_OR_STRING, "$1").trim() || "{}");
  } catch (error) {
    throw new Error(`${path.relative(process.cwd(), file)} is not valid: ${error.message}`);
  }
});

// Returns a tsconfig file's compiler options, with those that it extends. `baseUrl` is absolute,
// and `pathsFrom` is the folder of the file that set `paths`.
function optionsIn(file) {
  const { extends: bases = [], compilerOptions: own = {} } = read(file);
  const folder = path.dirname(file);
  const inherited = [bases].flat().flatMap((base) => extended(base, file) ?? []);
  return Object.assign(
    {},
    ...inherited.map(optionsIn),
    own,
    own.baseUrl && { baseUrl: path.resolve(folder, own.baseUrl) },
    own.paths && { pathsFrom: folder },
  );
}

// Returns the file that a tsconfig's `extends` names.
function extended(base, from) {
  for (const name of [base, `${base}.json`, `${base}/tsconfig.json`]) {
    try {
      const found = createRequire(from).resolve(name);
      if (found.endsWith(".json")) return found;
    } catch {} // one that is not installed, or is yet to be generated, sets nothing
  }
}

const optionsAt = cached((folder) => {
  const file = nearest(folder, ["tsconfig.json", "jsconfig.json"]);
  if (!file) return {};
  // A root that only refers to others, as Vite writes it, leaves the options to them.
  const referred = (read(file).references ?? []).map((each) =>
    path.resolve(path.dirname(file), each.path),
  );
  const beside = referred.filter(
    (each) => path.dirname(each) === path.dirname(file) && isFile(each),
  );
  return Object.assign({}, ...beside.map(optionsIn), optionsIn(file));
});

exports.compilerOptions = (file) => optionsAt(path.dirname(file));

exports.isModule = (file) => {
  if (/\.[cm][jt]s$/.test(file)) return /\.m.s$/.test(file);
  const manifest = nearest(path.dirname(file), ["package.json"]);
  return Boolean(manifest) && read(manifest).type === "module";
};

// Returns the files that TypeScript or a bundler would find for an import in `parent`, best first.
// With none, Node looks as usual.
exports.candidates = (specifier, parent) => {
  if (parent.includes("/node_modules/") || parent.startsWith(__dirname) || isBuiltin(specifier))
    return [];
  // Next.js supplies this itself; the package of that name throws wherever else it is loaded.
  if (specifier === "server-only") return [path.join(__dirname, "empty.cjs")];
  if (/^\.\.?(\/|$)/.test(specifier))
    return filesAt(path.resolve(path.dirname(parent), specifier), parent);
  if (/^(\/|\w+:)/.test(specifier)) return [];
  const places = [
    ...aliased(specifier, exports.compilerOptions(parent)),
    ...inWorkspace(specifier, parent),
  ];
  return places.flatMap((place) => filesAt(place, parent));
};

// Returns the places that `paths` and `baseUrl` give for an import such as "@/lib/db".
function aliased(specifier, { paths = {}, baseUrl, pathsFrom }) {
  const matches = Object.keys(paths).flatMap((pattern) => {
    const [start, end] = pattern.split("*");
    if (end === undefined) return pattern === specifier ? [{ pattern, rank: Infinity }] : [];
    if (!specifier.startsWith(start) || !specifier.endsWith(end)) return [];
    return [
      {
        pattern,
        rank: start.length,
        middle: specifier.slice(start.length, specifier.length - end.length),
      },
    ];
  });
  const [best] = matches.sort((one, other) => other.rank - one.rank);
  const places = best
    ? paths[best.pattern].map((each) => each.replace("*", () => best.middle))
    : [];
  return [
    ...places.map((each) => path.resolve(baseUrl ?? pathsFrom, each.replace("${configDir}", "."))),
    ...(baseUrl ? [path.resolve(baseUrl, specifier)] : []),
  ];
}

// Returns the place of an import from a linked package that has no `exports`. Such a package may be
// imported by a path with no ending, or by its `main`.
function inWorkspace(specifier, parent) {
  const [, name, rest] = specifier.match(/^((?:@[^/]+\/)?[^/]+)(.*)$/) ?? [];
  const linked = name && nearest(path.dirname(parent), [`node_modules/${name}/package.json`]);
  const manifest = linked && fs.realpathSync(linked);
  if (!manifest || manifest.includes("/node_modules/") || read(manifest).exports) return [];
  return [path.join(path.dirname(manifest), rest || (read(manifest).main ?? ""))];
}

// Returns the files that a place may stand for: with an ending added or changed, or its index.
function filesAt(place, parent) {
  // TypeScript writes "./x.js" for x.ts. A stale x.js beside it must not be taken in its place.
  const sources = [place.replace(/\.([cm]?)js(x?)$/, ".$1ts$2"), place.replace(/\.js$/, ".tsx")];
  const isTypeScript = /\.[cm]?tsx?$/.test(parent);
  const endings = isTypeScript ? ENDINGS : [".js", ".json", ...ENDINGS];
  return [
    ...(isTypeScript ? [...sources, place] : [place, ...sources]),
    ...endings.map((ending) => place + ending),
    ...(isFile(path.join(place, "package.json")) && read(path.join(place, "package.json")).main
      ? []
      : endings.map((ending) => path.join(place, `index${ending}`))),
  ].filter(isFile);
}
