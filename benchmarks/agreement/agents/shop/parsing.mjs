export function readReply(streamed) {
  const text = streamed.trim().replace(/^```json/, "").replace(/```$/, "");
  try {
    return JSON.parse(text)["reply"];
  } catch {
    return "Sorry, please ask again.";
  }
}

export function readStars(reply) {
  return Number(reply.replace(".", ""));
}
