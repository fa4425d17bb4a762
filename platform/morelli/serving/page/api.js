import { here, withoutEmpty } from "./address.js";

export class NeedsKey extends Error {}

export async function ask(path, query = {}, file = null) {
  const entries = Object.entries({ collection: here().get("collection"), ...query });
  const parameters = withoutEmpty(entries.flatMap(([name, values]) => [values].flat().map((value) => [name, value])));
  const response = await fetch(`/v1/${path}?${parameters}`, file ? { method: "POST", body: file } : {}).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const answer = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (!response.ok) throw new (response.status === 401 ? NeedsKey : Error)(answer.error);
  return answer;
}

export const workPath = (id, part = "") => `works/${encodeURIComponent(id)}${part}`;

export function keepKey(key) {
  const secure = location.protocol === "https:" ? "; Secure" : "";
  document.cookie = `morelli_key=${encodeURIComponent(key)}; Path=/v1; SameSite=Strict${secure}`;
}
