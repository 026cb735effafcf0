import OpenAI from "openai";

const client = new OpenAI({
  baseURL: `${process.env.RELIANT_URL}/v1`,
  apiKey: process.env.RELIANT_KEY,
});
const ana = { model: "gpt-6-luna", user: "ana-7391" };

const first = await client.chat.completions.create({
  ...ana,
  messages: [{ role: "user", content: "I live in Ghent." }],
});
console.log(first.choices[0].message.content);

const weather = {
  name: "weather",
  parameters: { type: "object", properties: { city: { type: "string" } } },
  parse: JSON.parse,
  function: ({ city }) => `Rain in ${city}.`,
};
await client.chat.completions
  .runTools({
    ...ana,
    messages: [{ role: "user", content: "What is the weather where I live?" }],
    tools: [{ type: "function", function: weather }],
    // GPT-6 takes tools on this route only with reasoning off.
    reasoning_effort: "none",
    stream: true,
  })
  .on("content", (text) => process.stdout.write(text))
  .done();
