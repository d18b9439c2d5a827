import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { tool } from "ai";
import { z } from "zod";

const lines = readFileSync("data/products.csv", "utf8").trim().split("\n");
const products = lines.slice(1).map((line) => line.split(","));
const drafts = new Map();

function checkPrice({ code }) {
  const product = products.find((row) => row[0] === code.toUpperCase());
  if (!product) return "We do not sell that.";
  const withTax = Number(product[2]) + 2;
  return `The ${product[1]} costs ${withTax} euros.`;
}

function listRoasts({ day }) {
  const noon = new Date().setHours(12, 0, 0, 0);
  const offset = Math.round((new Date(day + "T12:00") - noon) / 86400000);
  const due = products.filter((row) => Number(row[3]) === offset);
  return "In the drum: " + due.map((row) => row[0]).join(", ");
}

function createDraft({ text }) {
  const id = randomUUID();
  drafts.set(id, text);
  return { draft_id: id };
}

function sendDraft({ draft_id }) {
  if (!drafts.has(draft_id)) throw new Error("unknown draft");
  return "It has gone to the printer.";
}

function subscribe({ code }) {
  const known = products.some((row) => row[0] === code);
  if (!known) throw new Error("unknown product");
  return "That is on the list.";
}

function define(execute, parameter, description) {
  return tool({ description, inputSchema: z.object({ [parameter]: z.string() }), execute });
}

export const tools = {
  check_price: define(checkPrice, "code", "Checks the price."),
  list_roasts: define(listRoasts, "day", "Lists the roasts of a date."),
  create_draft: define(createDraft, "text", "Writes a gift note."),
  send_draft: define(sendDraft, "draft_id", "Sends what was drafted."),
  subscribe: define(subscribe, "code", "Starts a subscription."),
};
