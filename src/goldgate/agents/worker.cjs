// Calls the user's functions on the project's own Node, one JSON line for each call.
const { pathToFileURL } = require("node:url");
const readline = require("node:readline");

const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

async function answer({ call, target, data }) {
  const [file, name] = target.split(":");
  const found = (await import(pathToFileURL(file)))[name];
  if (call === "load") return [];
  if (call === "check") return found(...data);
  return call === "hook" ? found(data) : found(data.input, data);
}

readline
  .createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const request = JSON.parse(line);
    const reply = await answer(request).then(
      (value) => ({ value: value ?? null }),
      (error) => ({ error: String(error) }),
    );
    write(JSON.stringify({ id: request.id, ...reply }) + "\n");
  })
  .on("close", () => process.kill(0, "SIGKILL"));
