// What a client of the hosted service sends: a version's id, a user_id, and memory asked for by the call.
const { RELIANT_URL, RELIANT_KEY, SCHEMA_ID } = process.env;

for (const prompt of ["My name is João Silva, email joao@empresa.com", "My phone is (11) 99999-8888"]) {
  const call = {
    prompt,
    schema_id: SCHEMA_ID,
    provider: "anthropic",
    model: "claude-sonnet-4-6",
    user_id: "your-user-uuid",
    end_user_id: "cliente-123",
    options: { memory: true },
  };
  const response: Response = await fetch(`${RELIANT_URL}/execute`, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Reliant-Key": RELIANT_KEY! },
    body: JSON.stringify(call),
  });
  console.log(await response.text());
}
