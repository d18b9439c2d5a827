// Builds the catalogue and the parser into the folder that is named.
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";

const folder = process.argv[2];
const lines = readFileSync("data/products.csv", "utf8").trim().split("\n");
const products = lines.slice(1).map((line) => line.split(","));
mkdirSync(folder, { recursive: true });
writeFileSync(`${folder}/products.json`, JSON.stringify(products));
copyFileSync("parsing.mjs", `${folder}/parsing.mjs`);
