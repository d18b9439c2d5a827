// A coffee shop's assistant, on the AI SDK. It streams.
import { readFileSync } from "node:fs";
import { createAnthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText } from "ai";
import { readReply, readStars } from "./parsing.mjs";
import { tools } from "./tools.mjs";

const settings = JSON.parse(readFileSync("settings.json", "utf8"));
const prompt = readFileSync("prompts/system.md", "utf8");
const ratingPrompt = readFileSync("prompts/rating.md", "utf8");
const anthropic = createAnthropic({
  apiKey: process.env[settings.key_variable],
  headers: { "x-portkey-config": settings.route },
});

function formatDate(moment) {
  const twoDigits = (number) => String(number).padStart(2, "0");
  return settings.date_format
    .replace("%Y", moment.getFullYear())
    .replace("%m", twoDigits(moment.getMonth() + 1))
    .replace("%d", twoDigits(moment.getDate()));
}

async function chat(name, question) {
  const result = streamText({
    model: anthropic(name),
    system: prompt.replace("{today}", formatDate(new Date())),
    prompt: question,
    tools: tools,
    stopWhen: stepCountIs(4),
    maxOutputTokens: 500,
    maxRetries: 0,
    abortSignal: AbortSignal.timeout(settings.deadline_seconds * 1000),
  });
  let text = "";
  for await (const part of result.fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta") text += part.text;
  }
  return readReply(text);
}

async function rate(review) {
  const reply = await generateText({
    model: openai(settings.rating_model),
    system: ratingPrompt,
    prompt: review,
    maxRetries: 0,
  });
  return readStars(reply.text);
}

async function countStars() {
  const reviews = readFileSync("data/reviews.txt", "utf8").trim().split("\n");
  const lanes = Array(settings.parallel_calls).fill(Promise.resolve(0));
  for (const [index, review] of reviews.entries()) {
    const lane = index % lanes.length;
    lanes[lane] = lanes[lane].then(async (sum) => sum + (await rate(review)));
  }
  const sums = await Promise.all(lanes);
  return `Buyers gave ${sums.reduce((a, b) => a + b)} stars in all.`;
}

export async function answer(question) {
  if (question.toLowerCase().includes("reviews")) return countStars();
  try {
    return await chat(settings.model, question);
  } catch {
    return await chat(settings.fallback_model, question);
  }
}
