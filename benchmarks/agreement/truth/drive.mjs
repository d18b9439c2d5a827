// Asks the Node agent in the current folder each question on standard input.
// Prints a JSON list, with the `text` or `error`, and the `seconds`, of each.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const AT_ONCE = 12;
const { answer } = await import(pathToFileURL("app.mjs"));
const waiting = JSON.parse(readFileSync(0, "utf8")).entries();
const outcomes = [];

// One trial's stray promise must not end the others.
process.on("unhandledRejection", () => {});

async function work() {
  for (const [index, question] of waiting) {
    const started = performance.now();
    const outcome = await answer(question).then(
      (text) => ({ text: text ?? null }),
      (error) => ({ error: String(error) }),
    );
    outcomes[index] = { ...outcome, seconds: (performance.now() - started) / 1000 };
  }
}

await Promise.all(Array.from({ length: AT_ONCE }, work));
process.stdout.write(JSON.stringify(outcomes) + "\n", () => process.exit(0));
