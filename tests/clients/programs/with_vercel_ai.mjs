import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const reliant = createOpenAI({
  baseURL: `${process.env.RELIANT_URL}/v1`,
  apiKey: process.env.RELIANT_KEY,
});
// Without `store: false` it sends the ids of earlier items, and the provider keeps none.
const openai = { user: "ana-7391", store: false };
const ana = { model: reliant("gpt-6-luna"), providerOptions: { openai } };

console.log((await generateText({ ...ana, prompt: "I live in Ghent." })).text);

const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `Rain in ${city}.`,
});
const reply = streamText({
  ...ana,
  prompt: "What is the weather where I live?",
  tools: { weather },
  stopWhen: stepCountIs(5),
});
for await (const text of reply.textStream) process.stdout.write(text);
