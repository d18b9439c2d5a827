// Recording what the worker's process uses. python_worker/uses.py describes the four kinds of use.
const fs = require("node:fs");
const Module = require("node:module");
const net = require("node:net");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { MessageChannel, receiveMessageOnPort } = require("node:worker_threads");

const CHECKOUT = process.cwd() + path.sep;
const CODE = /\.(py|[cm]?[jt]s|[jt]sx)$/;
// Node's own loaders and source maps, and the worker's compiler.
const LOADERS = ["node:internal/modules/", "node:internal/source_map/", __dirname];

const imports = new MessageChannel(); // import_hooks.mjs posts each file that it loads
const seen = new Set();
let unsent = [];

exports.importsPort = imports.port2;

// Returns the uses since the last call by their kind, or undefined if there were none.
exports.take = () => {
  for (let each; (each = receiveMessageOnPort(imports.port1));) {
    if (isOwnCode(each.message)) unsent.push(["code", each.message]);
    noteOutside(each.message);
  }
  if (!unsent.length) return undefined;
  const used = { code: [], text: [], connected: [], outside: [] };
  for (const [kind, what] of unsent) used[kind].push(what);
  unsent = [];
  return used;
};

function noteOnce(kind, what) {
  const key = `${kind} ${what}`;
  if (!seen.has(key)) unsent.push([kind, what]);
  seen.add(key);
}

// Notes a file outside the checkout, with when it last changed before its first use.
function noteOutside(file) {
  if (file.startsWith(CHECKOUT) || file.includes("/node_modules/") || seen.has(file)) return;
  seen.add(file);
  try {
    unsent.push(["outside", [file, fs.statSync(file).ctimeMs / 1000]]);
  } catch {
    // The read itself will say what is wrong with it.
  }
}

function isOwnCode(file) {
  return CODE.test(file) && !file.includes("/node_modules/");
}

// Returns the file of the function that called `callee`.
function callerOf(callee) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder = {};
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 1 });
  try {
    Error.captureStackTrace(holder, callee);
    return holder.stack[0]?.getFileName?.() ?? "";
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

function noteRead(given, reader) {
  const name = given instanceof URL && given.protocol === "file:" ? fileURLToPath(given) : given;
  if (typeof name !== "string") return;
  noteOutside(path.resolve(name));
  if (!isOwnCode(name)) return;
  const [file, caller] = [path.resolve(name), callerOf(reader)];
  if (LOADERS.some((start) => caller.startsWith(start))) unsent.push(["code", file]);
  else noteOnce("text", file);
}

for (const owner of [fs, fs.promises]) {
  for (const name of ["readFile", "readFileSync", "createReadStream"].filter((key) => owner[key])) {
    const read = owner[name];
    owner[name] = function reader(file, ...rest) {
      noteRead(file, reader);
      return read.call(this, file, ...rest);
    };
  }
}
Module.syncBuiltinESMExports();

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...given) {
  const [first] = given.flat();
  const file = typeof first === "string" ? first : first?.path;
  this.once("connect", () => {
    if (this.remotePort) noteOnce("connected", [this.remoteAddress, this.remotePort]);
    else if (file?.startsWith("\0")) noteOnce("connected", [file.replaceAll("\0", "@"), 0]);
    else if (file) noteOnce("connected", [path.resolve(file), 0]);
  });
  return connect.apply(this, given);
};
